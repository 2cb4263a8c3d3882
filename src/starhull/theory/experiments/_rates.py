"""Two constants +h and -h predict a label of +-1 whose mean is n^-1/2, under the p-loss.

A sample is just its number of +1 labels, so every mean is a sum over the binomial distribution.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binom

from starhull.losses import Power
from starhull.mixing import star
from starhull.theory.experiments._outcome import Outcome

_LABELS = np.array([1.0, -1.0])
_TAIL = 1e-6  # The probability left out of the sum on each side.
_SLOPE_TOL = 0.05


def run(
    powers: Sequence[float] = (1.5, 2, 3, 4), sizes: Sequence[int] = (101, 317, 1001, 3163, 10_001)
) -> Outcome:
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
    mixtures = [star(constants, _LABELS, loss, [count, n - count], n_jobs=1) for count in counts]

    def mean_risk(predictions: list[float]) -> float:
        risks = loss.value(np.array(predictions)[:, None], _LABELS) @ [prob, 1 - prob]
        return float(np.average(np.broadcast_to(risks, masses.shape), weights=masses))

    selected = mean_risk([constants[0, mixture.best] for mixture in mixtures])
    mixed = mean_risk([mixture.combine(constants)[0] for mixture in mixtures])
    best = mean_risk([h])
    best_mixture = mean_risk([min(h, np.tanh(np.log(prob / (1 - prob)) / (2 * (p - 1))))])
    return selected - best, mixed - best, mixed - best_mixture
