"""Examples 12.8 and 12.9 of Shalev-Shwartz and Ben-David (2014), with the loss (w x - y)^2.

One distribution always gives the common row; the other gives a rare row with probability u. A
sample of m common rows is likely under both, and no answer to it suits both.
"""

from collections.abc import Sequence

import numpy as np

from starhull.estimators import LinearRegressor, OnlineRegressor
from starhull.theory.experiments._outcome import Outcome

_EXAMPLES = {"12.8": ("an unbounded class", None), "12.9": ("unbounded gradients", 1.0)}
_MIN_EXCESS = 0.25


def run(sizes: Sequence[int] = (10, 100, 1000, 10_000)) -> Outcome:
    outcome, prob = Outcome(), min((1 - _rarity(m)) ** m for m in sizes)
    claim = "Both laws give a sample of common rows alone at least 99% of the time"
    outcome.check(claim, "smallest probability", prob, low=0.99)
    for example, (flaw, radius) in _EXAMPLES.items():
        estimators = {
            "least squares": LinearRegressor(alpha=0),
            "ridge": LinearRegressor(alpha=3),
            "SGD": OnlineRegressor(alpha=0, step=0.1, average=True, tol=None, max_iter=1),
        }
        title, curves = f"Example {example}: {flaw}", {}
        for name, estimator in estimators.items():
            estimator.set_params(radius=radius, fit_intercept=False)
            curves[name] = [worse_excess(estimator, m) for m in sizes]
            claim = f"Example {example}, {flaw}: {name} fails under one law at every m"
            outcome.check(claim, "smallest excess", min(curves[name]), low=_MIN_EXCESS)
        bound = {"no learner is below 1/4": np.full(len(sizes), _MIN_EXCESS)}
        outcome.plot(title, "Rows", "Excess risk under the worse law", sizes, curves, bound)
    return outcome


def worse_excess(estimator: LinearRegressor | OnlineRegressor, m: int) -> float:
    """The larger of the two distributions' excess risks, after learning from m common rows."""
    u = _rarity(m)
    rare_x, common_x = (1.0, u) if estimator.radius is None else (1 / u, 1.0)
    w = estimator.fit(np.full((m, 1), common_x), np.full(m, -1.0)).coef_[0]
    common_loss, rare_loss = (w * common_x + 1) ** 2, (w * rare_x) ** 2
    min_mixed_risk = (1 - u) / (1 + u * (1 - u))
    return float(max(common_loss, u * rare_loss + (1 - u) * common_loss - min_mixed_risk))


def _rarity(m: int) -> float:
    return float(np.log(100 / 99) / (2 * m))
