"""`explain` against the shap package, on the same model, background and rows.

Trees: LightGBM's 100 default trees, against `TreeExplainer`. Both are exact.

Mixtures: the default fits of real tables, against `PermutationExplainer`, which calls starhull's
own batch predictor. Each one's error is its distance from its own value with other random orders,
and shap's time is scaled to starhull's error, which falls as the root of the work.
"""

import sys
import time
import warnings

import lightgbm
import numpy as np
import shap
from _real import as_matrix, fitted, split

from starhull.convert import export
from starhull.graph import apply_part
from starhull.model import Explainer

TABLES = ("ggplot2/diamonds", "Ecdat/Computers", "modeldata/credit_data", "modeldata/mlc_churn")
N_BACKGROUND, N_ROWS, N_ORDERS = 64, 20, 4


def timed(job):
    start = time.process_time()
    found = job()
    return found, time.process_time() - start


def trees(name):
    (train, test, target), model = split(name, n_test=1000), fitted(name)
    X, rows = (np.nan_to_num(as_matrix(model, t)).astype("f4").astype("f8") for t in (train, test))
    y = train[target] if model.schema.classes is None else train[target] == model.schema.classes[0]
    peer = lightgbm.LGBMRegressor(verbose=-1).fit(X, y)
    graph, players, background = (
        export(peer, X).document.root,
        np.arange(X.shape[1]),
        X[:N_BACKGROUND],
    )

    def ours():
        return Explainer(graph, players, background)(rows, np.zeros(len(rows), int)).contributions

    def theirs():
        explainer = shap.TreeExplainer(peer, background, feature_perturbation="interventional")
        return explainer.shap_values(rows, check_additivity=False)

    ours()
    (own, seconds), (other, peer_seconds) = timed(ours), timed(theirs)
    assert np.allclose(own, other, atol=1e-2 * np.abs(own).max())  # shap rounds the thresholds.
    print(f"| {name} | trees | {1e3 * seconds / len(rows):.2f} | {peer_seconds / seconds:.1f}x |")


def mixture(name):
    (train, test, _), model = split(name, n_test=N_ROWS), fitted(name, warm=True)
    background, rows = as_matrix(model, train[:N_BACKGROUND]), as_matrix(model, test)
    graph, players = model.document.from_features, np.arange(rows.shape[1])

    def ours(order):
        return Explainer(graph, players, background[order])(
            rows, np.zeros(N_ROWS, int)
        ).contributions

    def theirs(seed):
        masker = shap.maskers.Independent(background, N_BACKGROUND)
        explainer = shap.PermutationExplainer(
            lambda X: apply_part(graph, X)[:, 0], masker, seed=seed
        )
        return explainer(rows, max_evals=N_ORDERS * (2 * len(players) + 1), silent=True).values

    first, other_first = ours(slice(None)), theirs(0)
    own, seconds = timed(lambda: ours(slice(None, None, -1)))
    other, peer_seconds = timed(lambda: theirs(1))
    error, peer_error = (
        np.std(a - b) / 2**0.5 / own.std() for a, b in ((own, first), (other, other_first))
    )
    equal = (
        "exact" if error < 1e-9 else f"{peer_seconds / seconds * (peer_error / error) ** 2:.0f}x"
    )
    print(
        f"| {name} | {' + '.join(model.summary.members)} | {1e3 * seconds / N_ROWS:.1f} | "
        f"{equal} | error {error:.1%}; shap {peer_error:.1%} in "
        f"{1e3 * peer_seconds / N_ROWS:.0f} ms |",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Table | Model | Milliseconds a row | Against shap at equal error |")
    for run in (trees, mixture):
        for table in sys.argv[1:] or TABLES:
            run(table)
