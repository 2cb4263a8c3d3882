"""Conformal intervals and sets of classes, at any level, from the scores of calibration rows."""

from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Any, Literal, Self

import numpy as np

from starhull._runtime import warn
from starhull.data import Target
from starhull.graph import (
    COLUMN_OF_ONES,
    Affine,
    Clip,
    Function,
    InvalidModel,
    Mix,
    Part,
    Rescale,
    Select,
    Within,
    apply_part,
    chain,
)

MAX_CALIBRATION_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Intervals:
    """What `predict(interval=)` rests on.

    Attributes
    ----------
    kind : "approximate" or "exact"
        Approximate intervals come from the out-of-fold predictions of other models than the
        refitted one. Exact ones were calibrated on test rows, and cover at least the share that is
        asked for, on average, of rows that are exchangeable with those.
    n_rows : int
        The rows that calibrated them.
    """

    kind: Literal["approximate", "exact"]
    # Each row's residual over its scale or, for classes, the probability of its own class.
    _scores: np.ndarray = field(repr=False)
    _labels: np.ndarray | None = field(default=None, repr=False)
    # From the features and then the prediction. None is a constant 1.
    _scale: Part | None = field(default=None, repr=False)
    # The target's least value, if most rows have it. Intervals then start there.
    _floor: float | None = field(default=None, repr=False)

    @property
    def n_rows(self) -> int:
        return len(self._scores)

    def _score(self, features: np.ndarray, prediction: np.ndarray, target: Target) -> np.ndarray:
        """The prediction is as a loss takes it."""
        if target.n_classes == 2:
            return np.where(target.y, prediction, 1 - prediction)
        if target.n_classes:
            return prediction[np.arange(len(target)), target.y]
        scale = apply_part(self._scale or COLUMN_OF_ONES, np.column_stack([features, prediction]))
        return (target.y - prediction) / scale[:, 0]

    def _calibrated(self, kind: Any, scores: np.ndarray, target: Target) -> Self:
        """The scores are sorted, so that nothing ties one to its row."""
        order = np.argsort(scores, kind="stable")
        labels = target.y[order].astype(np.int32) if target.n_classes else None
        return replace(self, kind=kind, _scores=scores[order], _labels=labels)

    def _sets(self, level: float, n_classes: int) -> Part:
        """From the probabilities to 1 for each class in the set, and otherwise 0."""
        least = [-_quantile(-self._scores[self._labels == k], level) for k in range(n_classes)]
        ones = np.ones(n_classes)
        is_out = chain(Within(np.array(least), np.full(n_classes, inf)), Function("is_missing"))
        return chain(is_out, Rescale(-ones, ones))

    def _bounds(self, level: float, n_features: int, limits: tuple[float, float]) -> Part:
        """From the features and the prediction to both ends. The prediction lies between them."""
        if self._floor is None:
            tail = (1 + level) / 2
            low, high = -_quantile(-self._scores, tail), _quantile(self._scores, tail)
        else:
            low, high = -inf, _quantile(self._scores, level)
            limits = max(self._floor, limits[0]), limits[1]
        if high == inf:
            warn(
                f"{self.n_rows:,} rows calibrated the intervals, which is too few for a level of "
                f"{level:g}, so they have no ends. Lower the level, or calibrate on more rows."
            )
        multiples = np.array([min(low, 0.0), max(high, 0.0)])
        is_finite, prediction = np.isfinite(multiples), Select(np.array([n_features] * 2))
        ends = np.where(is_finite, 0.0, multiples)
        offsets = Affine(np.where(is_finite, multiples, 0.0)[None], ends)
        moved = Mix((prediction, chain(self._scale or COLUMN_OF_ONES, offsets)), np.ones(2))
        return chain(moved, Clip(*(np.full(2, limit) for limit in limits)))

    def _warn_if_too_few(self, n_classes: int) -> None:
        if self._labels is None and self.n_rows < 19:
            warn(f"With only {self.n_rows} rows, 90% intervals have no ends. Calibrate on more.")
        if self._labels is not None and np.bincount(self._labels, minlength=n_classes).min() < 9:
            warn("Some class has under 9 rows, so it is in every 90% set. Calibrate on more.")

    def _check(self, n_features: int, n_classes: int) -> None:
        scores, labels = self._scores, self._labels
        if not (
            self.kind in ("approximate", "exact")
            and scores.ndim == 1
            and not np.isnan(scores).any()
            and (labels is not None and labels.shape == scores.shape) == bool(n_classes)
            and (self._scale is None or self._scale.output_width(n_features + 1) == 1)
            and (self._floor is None or np.isfinite(self._floor))
        ):
            raise InvalidModel("the intervals do not fit the model")


def _quantile(scores: np.ndarray, level: float) -> float:
    """A new score is at most this with probability `level`. It is infinite on too few rows."""
    rank = ceil(round((len(scores) + 1) * level, 9))
    return float(np.partition(scores, rank - 1)[rank - 1]) if 0 < rank <= len(scores) else inf
