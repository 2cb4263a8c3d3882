"""A hard distribution for any one logistic model in a ball, after Hazan, Koren and Levy (2014).

It has three values of y x, so risks are exact and a sample is six weighted rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from starhull.estimators import LinearClassifier, StarGLMClassifier
from starhull.theory.experiments._outcome import Outcome

_RADIUS = 100.0


class _Distribution:
    """The distribution for `n` rows. It depends on n, as any fixed one ends at a fast rate."""

    def __init__(self, radius: float, n: int) -> None:
        side, rare, bias = 0.5**0.5, 1 / (2 * radius), np.sqrt(2 * radius / n)
        self.atoms = np.array([[0, 1 / radius], [side, -side], [-side, -side]])
        self.probs = np.array([1 - rare, rare * (1 + bias) / 2, rare * (1 - bias) / 2])
        self.X, self.y = np.vstack([self.atoms, -self.atoms]), np.repeat([1, 0], 3)
        self.masses = np.tile(self.probs, 2) / 2
        self.radius, self.n = radius, n
        self.min_risk = self._proper_risk(self.masses)

    def proper_excesses(self, runs: int, rng: np.random.Generator) -> np.ndarray:
        """The excess risk over the best model in the ball, for each of `runs` samples."""
        samples = rng.multinomial(self.n, self.masses, size=runs)
        return np.array([self._proper_risk(counts) for counts in samples]) - self.min_risk

    def star_excesses(self, runs: int, rng: np.random.Generator) -> np.ndarray:
        """The same in two rows: for the star's first member, and for the star."""
        samples = rng.multinomial(self.n, self.masses, size=runs)
        return np.transpose([self._star_risks(counts) for counts in samples]) - self.min_risk

    def _proper_risk(self, weights: np.ndarray) -> float:
        model = LinearClassifier(alpha=0, radius=self.radius, fit_intercept=False, tol=1e-10)
        model.fit(self.X, self.y, weights)
        return -self.probs @ model.predict_log_proba(self.atoms)[:, 1]

    def _star_risks(self, counts: np.ndarray) -> np.ndarray:
        model = StarGLMClassifier(radius=self.radius, fit_intercept=False, n_jobs=1)
        model.fit(self.X, self.y, counts)
        first = (1 - model.floor_) * expit(self.atoms @ model.coefs_[0, 0]) + model.floor_ / 2
        return -np.log([first, model.predict_proba(self.atoms)[:, 1]]) @ self.probs


def run(
    sizes: Sequence[int] = (10**4, 10**5, 10**6, 10**7), runs: int = 200, star_runs: int = 20
) -> Outcome:
    rng = np.random.default_rng(0)
    dists = [_Distribution(_RADIUS, n) for n in sizes]
    proper = np.array([dist.proper_excesses(runs, rng).mean() for dist in dists])
    floored, mixed = np.stack([dist.star_excesses(star_runs, rng) for dist in dists], axis=1)
    # In a small ball no likelihood that matters nears the floor, which isolates the second step.
    small_floored, small_mixed = _Distribution(10.0, 10**6).star_excesses(star_runs, rng)
    outcome = Outcome()
    claim = "The best single model on the sample has the slow rate n^-1/2, not 1/n"
    outcome.check_rate(claim, sizes, proper, -0.5, 0.2)
    claim = "The star beats the best model in the ball on every sample"
    outcome.check(claim, "largest excess", mixed.max(), high=0)
    claim = "In a ball of radius 10, the floor on the probabilities gains nothing"
    outcome.check(
        claim, "the first member's mean excess", small_floored.mean(), low=-0.001, high=0.001
    )
    claim = "There the second member gains, on every sample"
    outcome.check(claim, "the star's largest excess", small_mixed.max(), high=-0.05)

    axes, ratios = ("Rows", "Mean excess log loss", sizes), sizes[0] / np.array(sizes)
    slopes = {"slope -1/2": proper[0] * ratios**0.5, "slope -1": proper[0] * ratios}
    outcome.plot(f"One model in a ball of radius {_RADIUS:g}", *axes, {"proper": proper}, slopes)
    curves = {"proper": proper, "one model with a floor": floored.mean(1), "star": mixed.mean(1)}
    best = {"best in the ball": np.zeros(len(sizes))}
    outcome.plot("Improper models beat the whole ball", *axes, curves, best, y_scale="linear")
    return outcome
