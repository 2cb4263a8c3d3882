"""Mean offset complexity against mean excess risk, under the squared loss.

Rows fall in 50 cells with a label of 0 or 1, and the truth is in the class. So a prediction's
excess risk is exactly its mean squared distance from the truth.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import uniform_direction

from starhull.estimators import LinearRegressor
from starhull.losses import Squared
from starhull.mixing import star
from starhull.theory._complexity import linear_offset_complexity, offset_complexity
from starhull.theory.experiments._outcome import Outcome

_N_CELLS = 50
_LABELS = np.repeat([1.0, 0.0], _N_CELLS)
_FORMS: dict[Any, str] = {
    "general": "Proposition 7",
    "exp_concave": "Theorem 12, (15)",
    "uniformly_convex": "Theorem 12, (16)",
}
_N_DRAWS = 20


def run(
    sizes: Sequence[int] = (1000, 4000, 16_000, 64_000), runs: int = 200, complexity_runs: int = 4
) -> Outcome:
    rng = np.random.default_rng(0)
    parts = {
        "The star of five candidates": _finite_class(sizes, runs, complexity_runs, rng),
        "Least squares in a ball": _linear_class(sizes, runs, rng),
    }
    outcome = Outcome()
    for title, (excesses, complexities) in parts.items():
        outcome.check_rate(f"{title}: the excess falls as 1/n", sizes, excesses, -1, 0.2)
        for source, values in complexities.items():
            claim = f"{title}: the complexity of {source} bounds the mean excess"
            ratio = np.divide(excesses, values).max()
            outcome.check(claim, "largest excess / complexity", ratio, high=1)
        curves = {"true excess risk": excesses, **complexities}
        outcome.plot(title, "Rows", "Mean over samples", sizes, curves)
    return outcome


def _finite_class(
    sizes: Sequence[int], runs: int, complexity_runs: int, rng: np.random.Generator
) -> tuple[list[float], dict[str, list[float]]]:
    truth = np.linspace(0.2, 0.8, _N_CELLS)
    candidates = np.tile(np.column_stack([truth, rng.random((_N_CELLS, 4))]), (2, 1))

    def excess(counts: np.ndarray) -> float:
        mixture = star(candidates, _LABELS, Squared(), counts, n_jobs=1)
        return np.mean((mixture.combine(candidates) - candidates[:, 0]) ** 2)

    def complexity(counts: np.ndarray, form: Any) -> float:
        # The grid's value is a lower estimate, which can only make the claim harder to meet.
        return offset_complexity(
            candidates.repeat(counts, axis=0),
            _LABELS.repeat(counts),
            Squared(),
            form=form,
            anchor=0,
            target_range=(0, 1),
            n_draws=_N_DRAWS,
            random_state=rng,
        ).value

    samples = [_counts(truth, n, runs, rng) for n in sizes]
    return [float(np.mean([excess(counts) for counts in each])) for each in samples], {
        source: [
            float(np.mean([complexity(counts, form) for counts in each[:complexity_runs]]))
            for each in samples
        ]
        for form, source in _FORMS.items()
    }


def _linear_class(
    sizes: Sequence[int], runs: int, rng: np.random.Generator
) -> tuple[list[float], dict[str, list[float]]]:
    # After subtracting 1/2, the labels and all predictions in this ball lie in [-1/2, 1/2].
    X, y = np.tile(uniform_direction(dim=5).rvs(_N_CELLS, random_state=rng), (2, 1)), _LABELS - 0.5
    model = LinearRegressor(alpha=0, radius=0.5, fit_intercept=False)
    truth, constants = 0.3 * X[:, 0], Squared().constants((-0.5, 0.5))
    excesses, complexities = [], []
    for n in sizes:
        samples = _counts(0.5 + truth[:_N_CELLS], n, runs, rng)
        fitted = np.array([X @ model.fit(X, y, counts).coef_ for counts in samples])
        excesses.append(float(np.mean((fitted - truth) ** 2)))
        # It depends on the sample only through the rank, which is full.
        complexities.append(linear_offset_complexity(X.repeat(samples[0], axis=0), constants).value)
    return excesses, {_FORMS["uniformly_convex"]: complexities}


def _counts(probs: np.ndarray, n: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    """Samples of n rows: how often each cell has the label 1, then how often 0."""
    return rng.multinomial(n, np.concatenate([probs, 1 - probs]) / _N_CELLS, size=runs)
