"""The experiments on the claims of the paper."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import binom, uniform_direction

from starhull.estimators import LinearClassifier, LinearRegressor, StarGLMClassifier
from starhull.losses import Loss, Modulus, Power, Squared
from starhull.mixing import star
from starhull.theory._complexity import linear_offset_complexity, offset_complexity
from starhull.theory._predictions import margin
from starhull.theory.experiments._outcome import Outcome

_SIGNS = np.array([1.0, -1.0])
_TAIL = 1e-6  # The probability left out of the sum on each side.
_SLOPE_TOL = 0.05


def run_rates(
    powers: Sequence[float] = (1.5, 2, 3, 4), sizes: Sequence[int] = (101, 317, 1001, 3163, 10_001)
) -> Outcome:
    """Two constants +h and -h predict a label of +-1 whose mean is n^-1/2, under the p-loss.

    A sample is just its number of +1 labels, so every mean is a sum over the binomial distribution.
    """
    outcome, ratios = Outcome(), sizes[0] / np.array(sizes)
    for p in powers:
        selected, mixed, past_hull = np.transpose([mean_excesses(p, n, 0.5) for n in sizes])
        # So close together, the better constant is about the best mixture: the star cannot gain.
        close = [mean_excesses(p, n, n**-0.5 / (p - 1))[1] for n in sizes]
        rates = {
            "selection's excess falls as n^-1/2": (selected, -0.5),
            "the star nears the best mixture as 1/n": (past_hull, -1),
            "with close candidates, the star's excess falls as 1/n": (close, -1),
        }
        for claim, (values, power) in rates.items():
            outcome.check_rate(f"p = {p}: {claim}", sizes, values, power, _SLOPE_TOL)
        claim = f"p = {p}: the star beats both candidates at every n"
        outcome.check(claim, "largest mean excess", mixed.max(), high=0)
        curves = {
            "selection": selected,
            "star, over the best mixture": past_hull,
            "star, close candidates": close,
        }
        slopes = {
            "slope -1/2": 1.4 * selected[0] * ratios**0.5,
            "slope -1": 0.7 * close[0] * ratios,
        }
        outcome.plot(f"p = {p}", "Rows", "Mean excess risk", sizes, curves, slopes)
    return outcome


def mean_excesses(p: float, n: int, h: float) -> tuple[float, float, float]:
    """Selection's and the star's over the better constant, and the star's over the best mixture."""
    loss, prob = Power(p), (1 + n**-0.5) / 2
    constants = np.array([[h, -h], [h, -h]])
    counts = np.arange(binom.ppf(_TAIL, n, prob), binom.isf(_TAIL, n, prob) + 1)
    masses = binom.pmf(counts, n, prob)
    mixtures = [star(constants, _SIGNS, loss, [count, n - count], n_jobs=1) for count in counts]

    def mean_risk(predictions: list[float]) -> float:
        risks = loss.value(np.array(predictions)[:, None], _SIGNS) @ [prob, 1 - prob]
        return float(np.average(np.broadcast_to(risks, masses.shape), weights=masses))

    selected = mean_risk([constants[0, mixture.best] for mixture in mixtures])
    mixed = mean_risk([mixture.combine(constants)[0] for mixture in mixtures])
    best = mean_risk([h])
    best_mixture = mean_risk([min(h, np.tanh(np.log(prob / (1 - prob)) / (2 * (p - 1))))])
    return selected - best, mixed - best, mixed - best_mixture


_PROVEN = 3.0
_ROUNDING = 1e-5


def run_sharpness(runs: int = 200) -> Outcome:
    """Proposition 4: each candidate's risk exceeds the star's by the mean of mu(d / 3), at least.

    The divisor that a problem needs is the least that could replace that 3.
    """
    angles = np.array([0.02, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2])
    needed = np.array([_on_circle(angle) for angle in angles])
    formula = np.sqrt(1 + 8 * np.cos(angles / 2) ** 2)
    rng, outcome, curves = np.random.default_rng(0), Outcome(), {}
    claim = "Three residuals an angle t apart on a circle need the divisor sqrt(1 + 8 cos^2(t/2))"
    outcome.check(claim, "largest difference", abs(needed - formula).max(), high=_ROUNDING)
    claim = "As t shrinks they need all of the 3"
    outcome.check(claim, "largest divisor", needed.max(), low=_PROVEN - 0.001, high=_PROVEN)
    for p in (1.5, 2, 3, 4):
        curves[f"p = {p}"] = divisors = np.sort(_at_random(Power(p), runs, rng))
        claim = f"p = {p}: no random problem needs more than 3"
        outcome.check(claim, "largest divisor", divisors[-1], high=_PROVEN)

    plot = partial(outcome.plot, x_scale="linear", y_scale="linear")
    title, y_label = "Three residuals on a circle", "Divisor needed"
    theory = {"Proposition 4": np.full(len(angles), _PROVEN), "sqrt(1 + 8 cos²(t/2))": formula}
    plot(title, "Angle t", y_label, angles, {"star": needed}, theory)
    title, theory = "Random problems under the p-loss", {"Proposition 4": np.full(runs, _PROVEN)}
    plot(title, "Problems, sorted", y_label, np.arange(1, runs + 1), curves, theory)
    return outcome


def _on_circle(angle: float) -> float:
    turns = np.array([0, angle, -angle])
    # The middle one is made slightly shorter, so that it wins despite rounding.
    residuals = np.array([np.cos(turns), np.sin(turns)]) * [1 - 1e-13, 1, 1]
    return _needed_divisor(residuals, Squared(), Modulus(1, 2, "prediction"))


def _at_random(loss: Power, runs: int, rng: np.random.Generator) -> list[float]:
    """Five residuals of nearly equal risk, since a clear winner leaves the bound slack."""
    moduli = loss.constants((-1, 1), (0, 1e-12)).moduli
    modulus = next(mu for mu in moduli if mu.distance == "prediction")
    spreads = rng.uniform(0.1, 1, (runs, 1, 1))
    problems = rng.normal(size=(runs, 3, 1)) + spreads * rng.normal(size=(runs, 3, 5))
    lengths = np.linalg.norm(problems, loss.p, axis=1, keepdims=True)
    problems *= rng.uniform(0.999, 1, (runs, 1, 5)) / lengths
    return [_needed_divisor(residuals, loss, modulus) for residuals in problems]


def _needed_divisor(residuals: np.ndarray, loss: Loss, modulus: Modulus) -> float:
    y = np.zeros(len(residuals))
    return margin(star(residuals, y, loss, n_jobs=1), residuals, y, modulus=modulus).ratio


_LARGE_RADIUS = 100.0


class _HardDistribution:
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


def run_logistic(
    sizes: Sequence[int] = (10**4, 10**5, 10**6, 10**7), runs: int = 200, star_runs: int = 20
) -> Outcome:
    """A hard distribution for any one logistic model in a ball, after Hazan, Koren and Levy (2014).

    It has three values of y x, so risks are exact and a sample is six weighted rows.
    """
    rng = np.random.default_rng(0)
    dists = [_HardDistribution(_LARGE_RADIUS, n) for n in sizes]
    proper = np.array([dist.proper_excesses(runs, rng).mean() for dist in dists])
    floored, mixed = np.stack([dist.star_excesses(star_runs, rng) for dist in dists], axis=1)
    # In a small ball no likelihood that matters nears the floor, which isolates the second step.
    small_floored, small_mixed = _HardDistribution(10.0, 10**6).star_excesses(star_runs, rng)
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
    outcome.plot(
        f"One model in a ball of radius {_LARGE_RADIUS:g}", *axes, {"proper": proper}, slopes
    )
    curves = {"proper": proper, "one model with a floor": floored.mean(1), "star": mixed.mean(1)}
    best = {"best in the ball": np.zeros(len(sizes))}
    outcome.plot("Improper models beat the whole ball", *axes, curves, best, y_scale="linear")
    return outcome


_N_CELLS = 50
_CELL_LABELS = np.repeat([1.0, 0.0], _N_CELLS)
_FORMS: dict[Any, str] = {
    "general": "Proposition 7",
    "exp_concave": "Theorem 12, (15)",
    "uniformly_convex": "Theorem 12, (16)",
}
_N_DRAWS = 20


def run_offset(
    sizes: Sequence[int] = (1000, 4000, 16_000, 64_000), runs: int = 200, complexity_runs: int = 4
) -> Outcome:
    """Mean offset complexity against mean excess risk, under the squared loss.

    Rows fall in 50 cells with a label of 0 or 1, and the truth is in the class. So a prediction's
    excess risk is exactly its mean squared distance from the truth.
    """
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
        mixture = star(candidates, _CELL_LABELS, Squared(), counts, n_jobs=1)
        return np.mean((mixture.combine(candidates) - candidates[:, 0]) ** 2)

    def complexity(counts: np.ndarray, form: Any) -> float:
        # The grid's value is a lower estimate, which can only make the claim harder to meet.
        return offset_complexity(
            candidates.repeat(counts, axis=0),
            _CELL_LABELS.repeat(counts),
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
    X, y = (
        np.tile(uniform_direction(dim=5).rvs(_N_CELLS, random_state=rng), (2, 1)),
        _CELL_LABELS - 0.5,
    )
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
