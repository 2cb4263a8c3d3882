"""Sample sizes, penalties and steps for convex problems."""

from dataclasses import dataclass
from math import ceil, inf, sqrt
from typing import Literal

from starhull._runtime import InputError
from starhull.solvers import LipschitzStep, SmoothStep
from starhull.theory._arguments import check_nonnegative, check_positive, check_regularity


@dataclass(frozen=True)
class Plan:
    """One way to bring the expected excess risk down to the target.

    Attributes
    ----------
    method : "rlm" or "sgd"
        Regularised loss minimisation, unconstrained; or one pass of stochastic gradient descent
        from 0, with one fresh row a step, that returns the mean of its points.
    assumes : "lipschitz" or "smooth"
    n_rows : int
    lam, alpha : float or None
        RLM's penalty, as lam |w|^2 and as starhull's (alpha / 2) |w|^2.
    step : float or None
        SGD's constant step.
    """

    method: Literal["rlm", "sgd"]
    assumes: Literal["lipschitz", "smooth"]
    n_rows: int
    lam: float | None = None
    alpha: float | None = None
    step: float | None = None


def plan(
    excess: float,
    radius: float,
    *,
    lipschitz: float = inf,
    smoothness: float = inf,
    loss_at_zero: float = 1.0,
) -> list[Plan]:
    """The rows that suffice for E risk <= the least risk over |w| <= radius, plus `excess`.

    The loss must be convex in w, with these constants for every w. A smooth loss must also be
    nonnegative, and at most `loss_at_zero` at w = 0. With B the radius and eps the excess:

    ========= ========================= ========================
    loss      RLM                       SGD
    ========= ========================= ========================
    Lipschitz 8 rho^2 B^2 / eps^2       rho^2 B^2 / eps^2
    smooth    150 beta C B^2 / eps^2    12 beta C B^2 / eps^2
    ========= ========================= ========================

    The textbook takes C = 1. Its extension to C = max(loss_at_zero, eps), by rescaling the loss,
    is starhull's. These are worst cases, and in expectation: real problems often need far fewer.

    Returns
    -------
    list of Plan
        Two for each finite constant, with the fewest rows first.

    Examples
    --------
    >>> sgd, rlm = plan(0.1, radius=2, lipschitz=1)
    >>> sgd.n_rows, sgd.step, rlm.n_rows, round(rlm.alpha, 6)
    (400, 0.1, 3200, 0.025)
    """
    check_positive(excess=excess, radius=radius)
    check_nonnegative(loss_at_zero=loss_at_zero)
    check_regularity(lipschitz, smoothness)
    plans, ratio = [], radius / excess
    if lipschitz < inf:
        size = lipschitz * lipschitz * ratio * ratio
        n_steps, n_rows = _round_up(size), _round_up(8 * size)
        lam = lipschitz / radius * sqrt(2 / n_rows)
        step = LipschitzStep(lipschitz, radius, n_steps)(1)
        plans.append(Plan("sgd", "lipschitz", n_steps, step=step))
        plans.append(Plan("rlm", "lipschitz", n_rows, lam=lam, alpha=2 * lam))
    if smoothness < inf:
        start = max(loss_at_zero, excess)
        size, lam = smoothness * start * ratio * ratio, excess / 3 / radius / radius
        step = SmoothStep(smoothness, excess / start)(1)
        plans.append(Plan("sgd", "smooth", _round_up(12 * size), step=step))
        plans.append(Plan("rlm", "smooth", _round_up(150 * size), lam=lam, alpha=2 * lam))
    return sorted(plans, key=lambda each: each.n_rows)


def _round_up(n_rows: float) -> int:
    if not 1e-100 < n_rows < 1e100:
        raise InputError("These constants put the rows beyond 1e100, or 1e-100: check their units.")
    # Rounding in the last digits must not cost a row.
    return ceil(n_rows * (1 - 1e-14))
