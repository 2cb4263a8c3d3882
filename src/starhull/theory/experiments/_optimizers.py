"""The five update rules: with exact gradients in a ravine, and row by row on a logistic model."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from starhull.estimators import LinearClassifier, OnlineClassifier
from starhull.solvers import minimize
from starhull.theory.experiments._outcome import Outcome

# The ravine lies along the axes, which favours the rules with a step for each coordinate.
_CURVATURES = np.geomspace(1e-3, 1, 10)
_STEPS = {"sgd": 1.0, "momentum": 1.0, "adagrad": 0.5, "rmsprop": 0.01, "adam": 0.01}
_N_STEPS = 300
_ALPHA = 1e-3
_TOLERANCE = 1e-3


def run(passes: Sequence[int] = (1, 2, 4, 8, 16, 32), n_rows: int = 5000) -> Outcome:
    steps = np.arange(1, _N_STEPS + 1)
    excesses = {name: _descend(name, step) for name, step in _STEPS.items()}
    bound = _CURVATURES.max() * len(_CURVATURES) / (2 * steps)
    gaps, outcome = _gaps(passes, n_rows), Outcome()
    claim = "After t steps of 1/beta, gradient descent is within beta |w*|^2 / (2 t)"
    outcome.check(claim, "largest excess / bound", (excesses["sgd"] / bound).max(), high=1)
    for name, values in excesses.items():
        if name != "sgd":
            claim = f"In a ravine, {name} ends lower than plain gradient descent"
            outcome.check(claim, "ratio of the excesses", values[-1] / excesses["sgd"][-1], high=1)
    for name, (*_, last) in gaps.items():
        claim = f"Row by row, {name} nears the batch solver's optimum"
        outcome.check(claim, f"excess after {passes[-1]} passes", last, low=-1e-9, high=_TOLERANCE)

    # Some rules reach rounding error, which would flatten the rest of the picture.
    visible = {
        f"{name}, step {_STEPS[name]:g}": np.where(values > 1e-9, values, np.nan)
        for name, values in excesses.items()
    }
    title, y_label = "Exact gradients, condition number 1,000", "Excess over the minimum"
    outcome.plot(title, "Steps", y_label, steps, visible, {"bound for sgd": bound})
    title = "Logistic regression, derived steps"
    outcome.plot(title, f"Passes over {n_rows:,} rows", y_label, passes, gaps)
    return outcome


def _descend(optimizer: str, step: float) -> np.ndarray:
    """The value after each step, from 0, of a quadratic that is least at (1, ..., 1)."""
    path: list[np.ndarray] = []
    minimize(
        lambda w: _CURVATURES * (w - 1),
        np.zeros(len(_CURVATURES)),
        step=step,
        n_steps=_N_STEPS,
        optimizer=optimizer,
        callback=path.append,
    )
    return (np.array(path) - 1) ** 2 @ _CURVATURES / 2


def _gaps(passes: Sequence[int], n_rows: int) -> dict[str, list[float]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20)) + rng.normal(size=(n_rows, 1))
    y = rng.random(n_rows) < expit(X @ rng.normal(0, 0.4, 20))
    min_risk = LinearClassifier(alpha=_ALPHA, tol=1e-10).fit(X, y).objective_

    def gap(optimizer: str, n_passes: int) -> float:
        model = OnlineClassifier(optimizer=optimizer, alpha=_ALPHA, tol=None, max_iter=n_passes)
        return model.fit(X, y).objective_ - min_risk

    return {name: [gap(name, n_passes) for n_passes in passes] for name in _STEPS}
