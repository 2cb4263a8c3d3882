"""Proposition 4: each candidate's risk exceeds the star's by the mean of mu(d / 3), at least.

The divisor that a problem needs is the least that could replace that 3.
"""

from functools import partial

import numpy as np

from starhull.losses import Loss, Modulus, Power, Squared
from starhull.mixing import star
from starhull.theory._margin import margin
from starhull.theory.experiments._outcome import Outcome

_PROVEN = 3.0
_ROUNDING = 1e-5


def run(runs: int = 200) -> Outcome:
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
