"""Offset Rademacher complexities."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite, sqrt
from typing import Any, Literal, get_args

import numpy as np

from starhull._runtime import TWO_OR_MORE, InputError, one_of
from starhull.losses import Constants, Interval, Loss, Modulus, resolve_loss
from starhull.theory._bounds import curvature_scale
from starhull.theory._linear import read_matrix
from starhull.theory._predictions import Predictions, distances, read_predictions

Form = Literal["general", "exp_concave", "uniformly_convex", "self_concordant"]
# From differences of losses and of predictions to an anchor, the (a, b) of T = sign * a - b.
Terms = Callable[[np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]
_MAX_PRODUCTS = 1e13


@dataclass(frozen=True)
class Complexity:
    """A diagnostic, not a confidence bound: only its mean over samples bounds the mean excess.

    Attributes
    ----------
    value : float
        The mean supremum over sign draws. Where weights lie on a grid, a lower estimate.
    error : float
        The Monte Carlo standard error; 0 for a closed form.
    upper : float
        `value` plus the most that the grid can have missed.
    """

    value: float
    error: float
    upper: float

    def __str__(self) -> str:
        return (
            f"Offset complexity {self.value:.3g} (Monte Carlo error {self.error:.2g}): "
            "a diagnostic, not a confidence bound."
        )


def offset_complexity(
    predictions: Any,
    y: Any,
    loss: str | Loss = "log_loss",
    *,
    form: Form = "exp_concave",
    printed: bool = False,
    modulus: Modulus | None = None,
    anchor: Any = None,
    classes: Any = None,
    target_range: Interval | None = None,
    n_draws: int = 200,
    n_steps: int = 16,
    random_state: Any = 0,
) -> Complexity:
    """The mean over random signs e of the supremum, over mixtures of two, of the mean of T.

    With g and t a mixture's loss and prediction minus the anchor's, T is, by `form`:

    - "general" (Proposition 7): -2 e g - (1 + e) mu(d / 3).
    - "exp_concave" (Theorem 12, (15)): (20/9) e g - g^2 / (9 (m + 2/eta)). These constants are
      starhull's; `printed` gives the paper's, 4 e g - g^2 / max(18 m, 36/eta).
    - "uniformly_convex" (Theorem 12, (16)): 4 Lip e t - mu(|t| / 3), for one number a row.
    - "self_concordant" (Proposition 15): 4 e g - (1 + e) w(|t| sqrt(loss''(anchor))), where
      w(z) = z - ln(1 + z). The factor (1 + e) is starhull's; `printed` drops it, as the paper does.
      It concerns the minimiser over a convex class, of which the segments are only a part, so
      `upper` is infinite.

    Parameters
    ----------
    predictions, y, loss, classes, target_range
        As for `star`. Without `target_range`, an unbounded loss takes its constants from the
        observed ranges.
    modulus : Modulus, optional
        The mu of "general" and "uniformly_convex". By default, the loss's first.
    anchor : index or name, optional
        The truly best candidate, if known. By default each is tried, and the largest mean is kept.
    n_draws : int
        Draws of the signs.
    n_steps : int
        Weights lie on the grid i / n_steps. "uniformly_convex" with a quadratic mu needs no grid.
    random_state : int, Generator or None

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> estimate = offset_complexity(rng.random((5000, 3)), rng.integers(2, size=5000), "brier")
    >>> 0 < estimate.error < estimate.value < estimate.upper
    True
    """
    one_of(*get_args(Form))("form", form)
    if modulus is not None and form not in ("general", "uniformly_convex"):
        raise InputError(f"{form!r} takes no modulus: use 'general' or 'uniformly_convex'.")
    TWO_OR_MORE.require(n_draws=n_draws, n_steps=n_steps)
    n_draws, n_steps = int(n_draws), int(n_steps)
    sample = read_predictions(predictions, y, resolve_loss(loss), classes, target_range)
    if anchor is not None and anchor not in sample.labels:
        raise InputError(f"anchor must be one of the candidates, {sample.labels}; got {anchor!r}.")
    if form in ("uniformly_convex", "self_concordant") and sample.values.ndim > 2:
        raise InputError(f"{form!r} takes one number a row. With more classes use 'exp_concave'.")
    anchors = np.arange(len(sample.labels)) if anchor is None else [sample.labels.index(anchor)]
    signs = np.random.default_rng(random_state).choice([-1.0, 1.0], (len(sample.y), n_draws))
    draws = _Draws(sample, np.asarray(anchors), signs / len(sample.y), n_steps)
    if form == "exp_concave":
        suprema, lipschitz = draws.exp_concave(printed)
    elif form == "self_concordant":
        suprema, lipschitz = draws.self_concordant(printed), inf
    elif form == "general":
        suprema, lipschitz = draws.general(sample.modulus(modulus))
    else:
        suprema, lipschitz = draws.uniformly_convex(sample.modulus(modulus))
    largest = suprema[suprema.mean(axis=1).argmax()]
    value, error = float(largest.mean()), float(largest.std(ddof=1)) / sqrt(n_draws)
    return Complexity(value, error, value + lipschitz / (2 * n_steps))


def linear_offset_complexity(X: Any, constants: Constants) -> Complexity:
    """Theorem 12's (16) for every linear function of `X`, and so for any subclass, exactly.

    The supremum is c^2 e'He / (4 k n), with H the hat matrix, c = 4 Lip and k a ninth of the
    quadratic modulus; its mean is c^2 rank(X) / (4 k n). This closed form is starhull's.
    `constants` are those of the loss in the prediction, on the ranges that your subclass keeps to.

    Examples
    --------
    >>> from starhull.losses import Squared
    >>> X = np.random.default_rng(0).normal(size=(14_400, 5))
    >>> round(linear_offset_complexity(X, Squared().constants((0, 1))).value, 6)
    0.05
    """
    if not (isfinite(constants.lipschitz) and constants.strong_convexity > 0):
        raise InputError(
            "This needs a Lipschitz, strongly convex loss: give loss.constants on bounded ranges."
        )
    X = read_matrix(X)
    X = X.toarray() if hasattr(X, "toarray") else X
    # Columns in very different units would hide one another from the rank.
    sizes = abs(X).max(axis=0)
    rank = int(np.linalg.matrix_rank(X / np.where(sizes > 0, sizes, 1.0)))
    value = (4 * constants.lipschitz) ** 2 * rank / (4 * constants.strong_convexity / 18 * len(X))
    return Complexity(value, 0.0, value)


@dataclass(frozen=True)
class _Draws:
    """Each form's suprema, of shape (anchors, draws), and T's Lipschitz constant in the weight."""

    sample: Predictions
    anchors: np.ndarray
    signs: np.ndarray  # Shape (n, draws), divided by n.
    n_steps: int

    def exp_concave(self, printed: bool) -> tuple[np.ndarray, float]:
        constants, slope = self.sample.constants, 4.0 if printed else 20 / 9
        offset = 1 / (9 * curvature_scale(constants, printed))
        self._check_cost(passes=1)
        # T is quadratic in the losses, so one product with the signs serves every anchor.
        anchored = self.sample.losses(self.sample.values[self.anchors])
        centre, n_rows = anchored.mean(axis=0), anchored.shape[1]
        anchored -= centre
        best = np.full((len(anchored), self.signs.shape[1]), -inf)
        for points in self.sample.mixtures(self.n_steps):
            losses = self.sample.losses(points) - centre
            linear = slope * losses @ self.signs - offset * (losses**2).mean(axis=1)[:, None]
            for row, products in zip(best, anchored @ losses.T / n_rows, strict=True):
                np.maximum(row, (linear + 2 * offset * products[:, None]).max(axis=0), out=row)
        best -= slope * anchored @ self.signs + offset * (anchored**2).mean(axis=1)[:, None]
        return best.clip(0), (slope + 2 * constants.range * offset) * self._loss_lipschitz()

    def general(self, modulus: Modulus) -> tuple[np.ndarray, float]:
        of_losses = modulus.distance == "loss"

        def terms(g: np.ndarray, t: np.ndarray, _: int) -> tuple[np.ndarray, np.ndarray]:
            offsets = modulus(distances(g if of_losses else t) / 3)
            return -2 * g - offsets, offsets

        diameter = self._loss_lipschitz() if of_losses else self._diameter()
        lipschitz = 2 * self._loss_lipschitz() + 2 * modulus.power * modulus(diameter / 3)
        return self._on_grid(terms), lipschitz

    def uniformly_convex(self, modulus: Modulus) -> tuple[np.ndarray, float]:
        slope = 4 * self.sample.constants.lipschitz
        if modulus.distance != "prediction" or not isfinite(slope):
            raise InputError(
                "'uniformly_convex' needs a Lipschitz loss with a modulus in the prediction. "
                "Use form='exp_concave' or 'general'."
            )
        if modulus.power == 2:
            return self._quadratic(slope, modulus(1 / 3)), 0.0
        suprema = self._on_grid(lambda _, t, __: (slope * t, modulus(abs(t) / 3)))
        return suprema, slope * self._diameter() + modulus.power * modulus(self._diameter() / 3)

    def self_concordant(self, printed: bool) -> np.ndarray:
        sample = self.sample
        if sample.constants.self_concordance > 1:
            raise InputError(
                f"The loss's self_concordance is {sample.constants.self_concordance:.3g} on these "
                "ranges, and Proposition 15 needs at most 1. Use another form."
            )
        scales = [np.sqrt(sample.loss.hessian(values, sample.y)) for values in sample.values]

        def terms(g: np.ndarray, t: np.ndarray, anchor: int) -> tuple[np.ndarray, np.ndarray]:
            local = abs(t) * scales[anchor]
            offsets = local - np.log1p(local)
            return 4 * g if printed else 4 * g - offsets, offsets

        return self._on_grid(terms)

    def _on_grid(self, terms: Terms) -> np.ndarray:
        self._check_cost(passes=len(self.anchors))
        values = self.sample.values
        candidate_losses = self.sample.losses(values)
        best = np.zeros((len(self.anchors), self.signs.shape[1]))
        for points in self.sample.mixtures(self.n_steps):
            losses = self.sample.losses(points)
            for row, anchor in zip(best, self.anchors, strict=True):
                g, t = losses - candidate_losses[anchor], points - values[anchor]
                signed, offsets = terms(g, t, anchor)
                means = signed @ self.signs - offsets.mean(axis=1)[:, None]
                np.maximum(row, means.max(axis=0), out=row)
        return best

    def _quadratic(self, slope: float, offset: float) -> np.ndarray:
        """The exact supremum of slope <e, t> - offset |t|^2 along t = u + l v on each segment."""
        values = self.sample.values - self.sample.values.mean(axis=0)
        gram, linear = values @ values.T / values.shape[1], slope * values @ self.signs
        squares = np.diag(gram)
        apart = (squares[:, None] + squares - 2 * gram).clip(np.finfo(float).tiny)
        best = np.zeros((len(self.anchors), self.signs.shape[1]))
        for row, anchor in zip(best, self.anchors, strict=True):
            ends = linear - linear[anchor] - offset * apart[anchor][:, None]
            for first in range(len(values) - 1):
                # Between its ends, the parabola rises above their chord by curvature l (1 - l).
                curvature = offset * apart[first, first + 1 :, None]
                rise = ends[first + 1 :] - ends[first]
                t = 0.5 + rise.clip(-curvature, curvature) / (2 * curvature)
                maxima = ends[first] + t * (rise + curvature * (1 - t))
                np.maximum(row, maxima.max(axis=0), out=row)
        return best

    def _diameter(self) -> float:
        return float(distances(np.ptp(self.sample.values, axis=0)[None]).max())

    def _loss_lipschitz(self) -> float:
        spread = self._diameter()
        return spread and spread * self.sample.constants.lipschitz

    def _check_cost(self, passes: int) -> None:
        products = passes * len(self.sample.values) ** 2 / 2 * self.n_steps * self.signs.size
        if products > _MAX_PRODUCTS:
            raise InputError(
                f"This would take {products:.0e} products, and the limit is {_MAX_PRODUCTS:.0e}. "
                "Give an anchor, or fewer candidates, rows, n_draws or n_steps."
            )
