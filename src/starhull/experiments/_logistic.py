"""A law that is hard for any one logistic model in a ball, after Hazan, Koren and Levy (2014).

It has three values of y x, so risks are exact and a sample is six weighted rows.
"""

from collections.abc import Sequence

import numpy as np

from starhull import LinearClassifier, StarGLMClassifier
from starhull.experiments._outcome import Check, Curve, Outcome, Panel, falls_as

_RADIUS = 100.0
_SMALL_RADIUS = 10.0


class _Law:
    """The hard law for `n` rows. It must change with n: any fixed law has a fast rate."""

    def __init__(self, radius: float, n: int) -> None:
        side, rare, tilt = 0.5**0.5, 1 / (2 * radius), np.sqrt(2 * radius / n)
        atoms = np.array([[0, 1 / radius], [side, -side], [-side, -side]])
        self.X, self.y = np.vstack([atoms, -atoms]), np.repeat([1, 0], 3)
        self.masses = np.tile([1 - rare, rare * (1 + tilt) / 2, rare * (1 - tilt) / 2], 2) / 2
        self.proper = LinearClassifier(
            alpha=0, radius=radius, fit_intercept=False, tol=1e-10, n_jobs=1
        )
        self.star = StarGLMClassifier(radius=radius, floor=1 / n, fit_intercept=False, n_jobs=1)
        self.n, self.least = n, self._risk(self.proper, self.masses)

    def excesses(
        self, model: LinearClassifier | StarGLMClassifier, runs: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The true risk after each of `runs` samples, less that of the best model in the ball."""
        samples = rng.multinomial(self.n, self.masses, size=runs)
        return np.array([self._risk(model, counts) for counts in samples]) - self.least

    def _risk(self, model: LinearClassifier | StarGLMClassifier, weights: np.ndarray) -> float:
        logarithms = model.fit(self.X, self.y, weights).predict_log_proba(self.X)
        return float(-self.masses @ logarithms[np.arange(len(self.y)), self.y])


def run(
    sizes: Sequence[int] = (10**4, 10**5, 10**6, 10**7), runs: int = 200, star_runs: int = 25
) -> Outcome:
    rng = np.random.default_rng(0)
    laws = [_Law(_RADIUS, n) for n in sizes]
    proper = np.array([law.excesses(law.proper, runs, rng) for law in laws])
    improper = np.array([law.excesses(law.star, star_runs, rng) for law in laws])
    # In a small ball no likelihood nears the floor, so any gain is the second member's.
    small = _Law(_SMALL_RADIUS, 10**6)
    claim = "The best single model on the sample has the slow rate n^-1/2, not 1/n"
    checks = [
        falls_as(claim, sizes, proper.mean(axis=1), -0.5, 0.2),
        Check(
            "The star beats the best model in the ball on every sample",
            "largest excess",
            improper.max(),
            high=0,
        ),
        Check(
            "In a ball of radius 10, where the floor gains nothing, it still does by a margin",
            "largest excess",
            small.excesses(small.star, star_runs, rng).max(),
            high=-0.05,
        ),
    ]
    start, shrinking = proper[0].mean(), sizes[0] / np.array(sizes)
    rate = Panel(
        title=f"One model in a ball of radius {_RADIUS:g}",
        x=sizes,
        curves=[
            Curve("proper, mean", proper.mean(axis=1)),
            Curve("slope -1/2", start * shrinking**0.5, is_theory=True),
            Curve("slope -1", start * shrinking, is_theory=True),
        ],
        x_label="Rows",
        y_label="Excess log loss",
    )
    contrast = Panel(
        title="A mixture of two does better than any one",
        x=sizes,
        curves=[
            Curve("proper, mean", proper.mean(axis=1)),
            Curve("star, worst sample", improper.max(axis=1)),
            Curve("best in the ball", np.zeros(len(sizes)), is_theory=True),
        ],
        x_label="Rows",
        y_label="Excess log loss",
        y_scale="linear",
    )
    return Outcome(checks, [rate, contrast])
