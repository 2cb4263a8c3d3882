import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, ShuffleSplit
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from starhull import InputError, NeuralRegressor, StarClassifier, StarRegressor, certify
from tests.logistic import logistic_regression

CANDIDATES = [
    ("linear", logistic_regression(C=0.02)),
    ("tree", DecisionTreeClassifier(max_depth=2, random_state=0)),
]


def rows(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.where(X @ [1, 2, -1] + rng.normal(size=n) > 0, "yes", "no")


def fitted(cv, candidates=CANDIDATES, **fit_params):
    return StarClassifier(candidates, cv=cv, keep_predictions=True).fit(*rows(), **fit_params)


def test_fresh_rows_with_groups_and_weights():
    model, (X, y) = fitted(3), rows(200, 1)
    options = {"groups": np.arange(200) // 4, "sample_weight": 1 + (X[:, 0] > 0), "max_weight": 2}
    members = {name: one.predict_proba(X) for name, one in model.named_estimators_.items()}
    certificate = model.certify(X, y, 0.9, **options)
    assert certificate.gain == pytest.approx(
        certify(model.mixture_, members, y, "fresh", 0.9, **options).gain
    )
    assert (certificate.n, certificate.confidence, certificate.kind) == (50, 0.9, "finite-sample")
    with pytest.raises(InputError, match="max_weight"):
        model.certify(X, y, sample_weight=options["sample_weight"])


def test_too_few_rows_give_a_vacuous_bound_and_how_many_would_do():
    model = StarClassifier(CANDIDATES, loss="brier", cv=3).fit(*rows())
    assert len(model.mixture_.members) == 2
    few = model.certify(*rows(4, 3))
    assert few.vacuous
    assert f"about {few.rows_needed:,} rows would do" in few.verdict
    assert not model.certify(*rows(3 * few.rows_needed, 2)).vacuous


@pytest.mark.parametrize(("per_fold", "kind"), [(False, "heuristic"), (True, "finite-sample")])
def test_repeats_do_not_add_to_n(per_fold, kind):
    model = fitted(RepeatedKFold(n_splits=3, n_repeats=4, random_state=0))
    certificate = model.certify_held_out(per_fold=per_fold)
    assert (len(model.held_out_.rows), certificate.n, certificate.kind) == (240, 60, kind)
    assert certificate.excess is not None


def test_overlapping_splits_and_groups_count_once():
    model = fitted(ShuffleSplit(4, test_size=30, random_state=0))
    assert model.certify_held_out().n == len(set(model.held_out_.rows))
    assert model.certify_held_out(per_fold=True).n == 30
    model = fitted(GroupKFold(3), groups=np.arange(60) // 5)
    assert model.certify_held_out().n == model.certify_held_out(per_fold=True).n == 12


def test_the_mixture_knows_which_rows_chose_it():
    model = fitted(KFold(3))
    pooled = model.held_out_.predictions
    assert certify(model.mixture_, pooled, rows()[1], "same").kind == "heuristic"
    assert fitted(ShuffleSplit(1, random_state=0)).mixture_.chosen_on == "same"
    frozen = [("linear", FrozenEstimator(LogisticRegression().fit(*rows(seed=5))))]
    assert fitted(3, frozen).mixture_.chosen_on == "same"
    assert fitted(3, frozen).certify_held_out().kind == "finite-sample"
    assert fitted(3, frozen + CANDIDATES[1:]).mixture_.chosen_on == "out-of-fold"


@pytest.mark.filterwarnings("ignore:.*max_iter")
def test_a_network_adapted_to_its_rows():
    X, _ = rows()
    assert (
        NeuralRegressor(max_iter=2, random_state=0).fit(X, X[:, 0]).mixture_.chosen_on == "adapted"
    )


def test_refusals():
    with pytest.raises(InputError, match="stratified"):
        fitted(3).certify_held_out(per_fold=True)
    with pytest.raises(InputError, match="also held out"):
        fitted([(np.arange(40), np.arange(30, 60))]).certify_held_out(per_fold=True)
    with pytest.raises(InputError, match="keep_predictions=True"):
        StarClassifier(CANDIDATES).fit(*rows()).certify_held_out()
    with pytest.raises(NotFittedError):
        StarClassifier(CANDIDATES).certify(*rows())


@pytest.mark.parametrize("target_range", [None, (0, 50)])
def test_a_poisson_mixture_is_certified_on_zero_counts(target_range):
    X = rows(200)[0]
    y = np.random.default_rng(1).poisson(np.exp(X[:, 0] - 1))
    tree = [("tree", DecisionTreeRegressor(random_state=0))]
    model = StarRegressor(tree, loss="poisson", target_range=target_range).fit(X[:100], y[:100])
    raw = model.estimators_[0].predict(X[100:])
    assert (y[100:] == 0).any()
    assert (y[100:][raw == 0] > 0).any()  # Without the floor, the loss would be infinite.
    certificate = certify(model.mixture_, {"tree": raw}, y[100:], "fresh")
    assert model.mixture_.target_range == target_range
    assert certificate.risk == pytest.approx(mean_poisson_deviance(y[100:], model.predict(X[100:])))
    assert model.certify(X[100:], y[100:]) == certificate
