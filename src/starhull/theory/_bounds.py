"""Explicit bounds on the star's excess risk over the best member of a class F.

Each holds with probability `confidence` over i.i.d. rows, if both steps of the star are solved
exactly. F' is the set of mixtures of two members, and covers have their centres in the class.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, floor, isfinite, log, log1p, sqrt
from typing import Literal, get_args

import numpy as np

from starhull._runtime import (
    CONFIDENCE,
    NONNEGATIVE,
    ONE_OR_MORE,
    POSITIVE,
    TWO_OR_MORE,
    InputError,
    fraction,
    one_of,
)
from starhull.losses import Constants, Interval, Loss, Power, check_interval, resolve_loss

CoverForm = Literal["sup", "l2", "printed"]


def curvature_scale(constants: Constants, printed: bool = False) -> float:
    """The K of Proposition 11, for which Br(x, y) >= (loss(x) - loss(y))^2 / K."""
    size, eta = constants.range, constants.exp_concavity
    if not (0 < size < np.inf and eta > 0):
        raise InputError(
            f"This needs a bounded, exp-concave loss; got range {size:g} and exp_concavity "
            f"{eta:g}. Give bounded ranges, or use starhull.certify, which needs no curvature."
        )
    return max(2 * size, 4 / eta) if printed else size + 2 / eta


def _confidence_term(n_rows: int, confidence: float) -> float:
    ONE_OR_MORE.require(n_rows=n_rows)
    CONFIDENCE.require(confidence=confidence)
    return -log1p(-confidence)


def _cover_coefficients(constants: Constants, form: CoverForm) -> tuple[float, float, float]:
    """The factors of eps, of H / n and of z / n."""
    one_of(*get_args(CoverForm))("form", form)
    scale = curvature_scale(constants, printed=form == "printed")
    if form == "sup":
        return 20 / 9, constants.range + 4.5 * scale, constants.range + 4.5 * scale
    if form == "l2":
        return 2.5, 23 * scale, 23 * scale
    return 1.0, 36 * scale, 18 * scale


def cover_bound(
    constants: Constants,
    n_rows: int,
    resolution: float,
    entropy: float,
    *,
    form: CoverForm = "sup",
    confidence: float = 0.95,
) -> float:
    """Equation (19) and its replacements, from one cover of the losses of F'.

    With m the loss's range, eta its exp-concavity, eps the `resolution`, H the `entropy` (the
    logarithm of the cover's size) and z = -ln(1 - confidence):

    - "sup", for a cover in the sup norm: (20/9) eps + (5.5 m + 9/eta) (H + z) / n.
    - "l2", for covers in L2 of every measure: 2.5 eps + 23 (m + 2/eta) (H + z) / n.
    - "printed": eps + max(36 m, 72/eta) (2 H + z) / n.

    The first two are starhull's. The last is the paper's, and is here for study: its proof
    misapplies Hoeffding's lemma, and supports only four times that constant.

    Examples
    --------
    >>> from starhull.losses import Squared
    >>> round(cover_bound(Squared().constants((0, 1)), 10_000, 0.001, 15.0), 4)
    0.0445
    """
    NONNEGATIVE.require(resolution=resolution, entropy=entropy)
    z = _confidence_term(n_rows, confidence)
    per_resolution, per_entropy, per_z = _cover_coefficients(constants, form)
    return per_resolution * resolution + (per_entropy * entropy + per_z * z) / n_rows


def finite_bound(
    loss: str | Loss,
    n_rows: int,
    n_candidates: int,
    *,
    prediction_range: Interval | None = None,
    target_range: Interval | None = None,
    n_classes: int = 2,
    printed: bool = False,
    confidence: float = 0.95,
) -> float:
    """`cover_bound` for finitely many candidates, with the best grid of weights on each pair.

    The ranges are those of `Loss.constants`. `printed` gives the paper's (19), which is valid for
    this cover, since starhull's smaller bound implies it.

    Examples
    --------
    >>> round(finite_bound("squared_error", 1000, 100, target_range=(0, 1)), 3)
    0.401
    >>> round(finite_bound("squared_error", 1000, 100, target_range=(0, 1), printed=True), 2)
    3.53
    """
    ONE_OR_MORE.require(n_rows=n_rows, n_candidates=n_candidates)
    loss = resolve_loss(loss)
    constants = loss.constants(prediction_range, target_range, n_classes)
    form: CoverForm = "printed" if printed else "sup"
    per_resolution, per_entropy, _ = _cover_coefficients(constants, form)
    if n_candidates == 1:
        return 0.0
    if prediction_range is None and loss.takes == "means":
        prediction_range = target_range
    low, high = check_interval("prediction_range", prediction_range, loss.domain)
    n_columns = n_classes if n_classes > 2 or not loss.binary else 1
    if loss.takes == "probabilities":
        n_columns = min(n_columns, 2)  # Two distributions are no further apart than two vertices.
    lipschitz = constants.lipschitz * (high - low) * sqrt(n_columns)  # In the mixing weight.
    if not isfinite(lipschitz):
        raise InputError("This needs a loss that is Lipschitz on a bounded prediction_range.")
    n_pairs = n_candidates * (n_candidates - 1) / 2
    best = per_resolution * lipschitz * n_rows / (2 * per_entropy)
    sizes = (max(rounded(best), 2 if n_pairs == 1 else 1) for rounded in (floor, ceil))
    bound = partial(cover_bound, constants, n_rows, form=form, confidence=confidence)
    return min(bound(lipschitz / (2 * size), log(size * n_pairs)) for size in sizes)


def power_loss_bound(
    p: float,
    limit: float,
    n_rows: int,
    resolution: float,
    entropy: float,
    *,
    confidence: float = 0.95,
) -> float:
    """Corollary 16: the loss |f - y|^p, with predictions and targets within +-`limit`.

    `entropy` is the logarithm of the size of a sup-norm cover of F itself, at `resolution` r.
    With D = 2 limit the bound is

        (40/9) p D^(p-1) r + D^p (5.5 + 9 p/(p-1)) (2 entropy + ln ceil(limit/r) + z) / n.

    The constants are starhull's. The paper gives only an order, which lacks the factor 1/(p-1).

    Examples
    --------
    >>> round(power_loss_bound(3, 0.5, 100_000, 1e-5, 5.0), 4)
    0.0047
    """
    POSITIVE.require(limit=limit, resolution=resolution)
    NONNEGATIVE.require(entropy=entropy)
    constants = Power(p).constants((-limit, limit))
    of_mixtures = 2 * entropy + log(ceil(limit / resolution))
    loss_resolution = 2 * resolution * constants.lipschitz
    return cover_bound(constants, n_rows, loss_resolution, of_mixtures, confidence=confidence)


def floor_cost(floor: float) -> float:
    """Lemma 17: the most that scoring (1 - floor) p + floor / k adds to an excess log loss.

    It is -ln(1 - floor), which is at most 2 floor for floor <= 1/2. The paper's regularised
    probabilities do not sum to 1, and the inequality is needed in this direction.

    Examples
    --------
    >>> round(floor_cost(0.01), 5)
    0.01005
    """
    fraction(0.001).require(floor=floor)
    return -log1p(-floor)


def log_loss_bound(
    n_rows: int,
    n_classes: int,
    floor: float,
    resolution: float,
    entropy: Callable[[float], float],
    *,
    confidence: float = 0.95,
) -> float:
    """Corollary 18: the star of floored probabilities, against the best of the unfloored class.

    `entropy(r)` is the logarithm of the size of a sup-norm r-cover of the class's probabilities.
    The bound is `floor_cost` plus `cover_bound` at `resolution`, with m = ln(k / floor), eta = 1
    and H = 2 entropy(resolution floor / (2k)) + ln ceil(k / (resolution floor)). The constants are
    starhull's; the paper gives none.

    Examples
    --------
    >>> round(log_loss_bound(100_000, 2, 1e-4, 1e-4, lambda r: 4.6), 4)
    0.0202
    """
    TWO_OR_MORE.require(n_classes=n_classes)
    POSITIVE.require(resolution=resolution, floor=floor)
    of_members = entropy(resolution * floor / (2 * n_classes))
    return _floored_bound(n_rows, n_classes, floor, resolution, of_members, confidence)


def softmax_bound(
    n_rows: int,
    n_classes: int,
    n_features: int,
    radius: float,
    row_norm: float,
    *,
    confidence: float = 0.95,
) -> float:
    """Equations (1) and (22): Corollary 18 for softmax(W x), with floor and resolution 1 / n.

    Each class's weights have norm at most `radius`, and |x| <= `row_norm`. For another link,
    multiply `radius` by half the loss's Lipschitz constant in the sup norm of the scores. The
    constants are starhull's. The star is not convex in W: a local search does not earn this bound.

    Examples
    --------
    >>> round(softmax_bound(10**6, 2, 10, radius=100, row_norm=1), 3)
    0.076
    """
    TWO_OR_MORE.require(n_rows=n_rows, n_classes=n_classes)
    ONE_OR_MORE.require(n_features=n_features)
    POSITIVE.require(radius=radius, row_norm=row_norm)
    of_members = n_classes * n_features * log1p(8 * radius * row_norm * n_rows)
    return _floored_bound(n_rows, n_classes, 1 / n_rows, 1 / n_rows, of_members, confidence)


def _floored_bound(
    n_rows: int, n_classes: int, floor: float, resolution: float, entropy: float, confidence: float
) -> float:
    NONNEGATIVE.require(entropy=entropy)
    cost = floor_cost(floor)
    constants = Constants(range=log(n_classes / floor), exp_concavity=1.0)
    of_mixtures = 2 * entropy + log(ceil(n_classes / (resolution * floor)))
    return cost + cover_bound(constants, n_rows, resolution, of_mixtures, confidence=confidence)


def chaining_bound(
    constants: Constants,
    n_rows: int,
    entropy: Callable[[float], float],
    *,
    confidence: float = 0.95,
) -> float:
    """Theorem 19, for a class too large for one cover.

    `entropy(s)` is the log covering number H(s) of the losses of F' in L2, for the worst measure;
    it must not rise with s. With K = m + 2/eta, this is the least over a grid of a <= g of

        9 a + (27 / sqrt n) int_a^g sqrt(H(s)) ds + g^2 / (3K) + 45 K (H(g) + 2z) / n,

    where an upper sum stands for the integral. The constants are starhull's, not the paper's.

    Examples
    --------
    >>> from starhull.losses import Squared
    >>> round(chaining_bound(Squared().constants((0, 1)), 10**8, lambda s: 1 / s), 4)
    0.0008
    """
    z, scale = _confidence_term(n_rows, confidence), curvature_scale(constants)
    # Below K / n, a adds far less than the term in z.
    min_radius = min(constants.range, scale / n_rows) / 100
    radii = np.geomspace(min_radius, constants.range, ceil(200 * log(constants.range / min_radius)))
    sizes = np.array([entropy(radius) for radius in radii.tolist()], dtype=np.float64)
    if not (sizes >= 0).all() or (sizes[1:] > sizes[:-1] * (1 + 1e-9)).any():
        raise InputError("entropy(s) must be at least 0, and must not rise as s grows.")
    steps = 27 * np.sqrt(sizes[:-1] / n_rows) * np.diff(radii)
    chains = 9 * radii
    for index, step in enumerate(steps):
        chains[index + 1] = min(chains[index + 1], chains[index] + step)
    return float(np.min(chains + radii**2 / (3 * scale) + 45 * scale * (sizes + 2 * z) / n_rows))


def entropy_rate(q: float, n_rows: int, *, lipschitz: float | None = None) -> float:
    """Corollary 20: the order of the excess log loss in a class of entropy eps^-q.

    A rate and not a bound: constants and logarithms are left out. For a generalized linear model
    whose loss is A-Lipschitz (`lipschitz`), it is A^q n^(-2/(2+q)) up to q = 2 and A^q n^(-1/q)
    beyond. For any other class it is n^(-1/(1+3q/2)) and n^(-1/(2q)), which is also the floor.

    Examples
    --------
    >>> entropy_rate(2, 10_000, lipschitz=1), entropy_rate(2, 10_000)
    (0.01, 0.1)
    """
    POSITIVE.require(q=q)
    ONE_OR_MORE.require(n_rows=n_rows)
    if lipschitz is None:
        return n_rows ** (-1 / max(1 + 1.5 * q, 2 * q))
    POSITIVE.require(lipschitz=lipschitz)
    return lipschitz**q * n_rows ** (-1 / max(1 + q / 2, q))
