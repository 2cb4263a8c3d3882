"""StarSearchCV against GridSearchCV: what it costs, and where mixing helps.

python benchmarks/search.py time
python benchmarks/search.py gain [SEEDS]
"""

import sys
import time
import warnings
from statistics import median

import numpy as np
from _timing import threads
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from starhull import StarSearchCV

BOOSTING = {"n_estimators": 60, "n_jobs": 1, "verbose": -1, "random_state": 0}
TASK_NAMES = ("OJ", "HMDA", "smoking", "BEPS", "concrete", "College", "births14", "Wage")


def workloads():
    """Name, estimator, grid, scoring, and the shape of X."""
    strengths = {"C": np.logspace(-3, 3, 12)}
    neighbours = make_pipeline(StandardScaler(), KNeighborsClassifier())
    counts = {"kneighborsclassifier__n_neighbors": [5, 15, 45]}
    leaves = {"num_leaves": [7, 31], "learning_rate": [0.05, 0.2]}
    yield "logistic, tiny", LogisticRegression(), strengths, None, (200, 8)
    yield "logistic, tiny, 3 candidates", LogisticRegression(), {"C": [0.1, 1, 10]}, None, (200, 8)
    yield "logistic, tiny, AUC", LogisticRegression(), strengths, "roc_auc", (200, 8)
    yield "logistic", LogisticRegression(), strengths, None, (10_000, 20)
    yield (
        "naive Bayes, tiny",
        GaussianNB(),
        {"var_smoothing": np.logspace(-9, 0, 10)},
        None,
        (200, 8),
    )
    yield "neighbours", neighbours, counts, None, (4000, 10)
    yield "neighbours, AUC", neighbours, counts, "roc_auc", (4000, 10)
    yield "LightGBM", LGBMClassifier(**BOOSTING), leaves, None, (2000, 20)
    yield "LightGBM, AUC", LGBMClassifier(**BOOSTING), leaves, "roc_auc", (2000, 20)
    yield "SVC", SVC(), {"C": [0.1, 1, 10]}, None, (2000, 20)
    yield "SVC, AUC", SVC(), {"C": [0.1, 1, 10]}, "roc_auc", (2000, 20)


def cpu_seconds(search, X, y):
    """In all, and without the refits of members other than the winner."""
    start = time.process_time()
    search.fit(X, y)
    total = time.process_time() - start
    members = getattr(search, "estimators_", [])
    partners = [member for member in members if member is not search.best_estimator_]
    start = time.process_time()
    for partner in partners:
        partner.fit(X, y)
    return total, total - (time.process_time() - start)


def compare_times(repeats=3):
    print(f"{'workload':<30} {'grid s':>7} {'in all':>7} {'less the partner':>17}")
    for name, estimator, grid, scoring, shape in workloads():
        X, y = make_classification(*shape, n_informative=6, flip_y=0.1, random_state=0)
        searches = [kind(estimator, grid, scoring=scoring) for kind in (GridSearchCV, StarSearchCV)]
        runs = [[cpu_seconds(search, X, y) for search in searches] for _ in range(repeats + 1)][1:]
        base = median(theirs[0] for theirs, _ in runs)
        total, net = (median(ours[i] / theirs[0] for theirs, ours in runs) for i in (0, 1))
        print(f"{name:<30} {base:>7.2f} {total:>6.2f}x {net:>16.2f}x", flush=True)


def grids(classify):
    """Name, estimator and grid."""
    if classify:
        linear, strengths = LogisticRegression(max_iter=1000), {"C": np.logspace(-3, 2, 6)}
        kinds = LGBMClassifier, ExtraTreesClassifier, KNeighborsClassifier
    else:
        linear, strengths = Ridge(), {"alpha": np.logspace(-2, 3, 6)}
        kinds = LGBMRegressor, ExtraTreesRegressor, KNeighborsRegressor
    boosting, trees, neighbours = kinds
    yield "linear", linear, strengths
    yield "boosting", boosting(**BOOSTING), {"num_leaves": [3, 31], "learning_rate": [0.05, 0.2]}
    families = [
        linear,
        boosting(num_leaves=7, **BOOSTING),
        trees(40, min_samples_leaf=3, random_state=0),
        neighbours(25),
    ]
    yield "families", Pipeline([("model", linear)]), {"model": families}


def compare_losses(n_seeds=3):
    """The share by which the test loss is below that of GridSearchCV's winner."""
    from _tasks import TASKS, load_numeric

    gains = {}
    for task in (task for task in TASKS if task.item in TASK_NAMES):
        classify = task.kind != "regression"
        scoring = "neg_log_loss" if classify else "neg_mean_squared_error"
        scorer = get_scorer(scoring)
        for seed in range(n_seeds):
            X, X_test, y, y_test = load_numeric(task, seed)
            for name, estimator, grid in grids(classify):
                cv = KFold(5, shuffle=True, random_state=seed)
                search = StarSearchCV(estimator, grid, scoring=scoring, cv=cv).fit(X, y)
                mixed, single = (
                    scorer(m, X_test, y_test) for m in (search, search.best_estimator_)
                )
                gains.setdefault(name, {}).setdefault(task.item, []).append(1 - mixed / single)
        cells = (f"{name} {np.mean(by_task[task.item]):+.1%}" for name, by_task in gains.items())
        print(f"{task.item:<10}", *cells, sep="  ", flush=True)
    for name, by_task in gains.items():
        runs = np.ravel(list(by_task.values()))
        print(
            f"{name}: median {np.median(runs):+.2%}, worst {runs.min():+.2%}; "
            f"{np.sum(runs > 1e-9)} better and {np.sum(runs < -1e-9)} worse of {len(runs)}"
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    with threads(1):
        {"time": compare_times, "gain": compare_losses}[sys.argv[1]](*map(int, sys.argv[2:]))
