"""Conformal intervals and sets of classes, at any level, from the scores of calibration rows."""

from dataclasses import dataclass, field, replace
from math import ceil, inf
from typing import Literal, Self

import numpy as np

from starhull._runtime import warn
from starhull.graph import (
    COLUMN_OF_ONES,
    Clip,
    Concatenate,
    Function,
    InvalidModel,
    Lookup,
    Mix,
    Part,
    Product,
    Rescale,
    Select,
    Within,
    chain,
)

MAX_CALIBRATION_ROWS = 20_000
# Many rows can tie with a cut, and another evaluator of the same graph rounds them differently.
_ROUNDING = 1e-9
_MAX_STRATA = 3


@dataclass(frozen=True, eq=False)
class Intervals:
    """What `predict(interval=)` rests on.

    Attributes
    ----------
    kind : "approximate" or "exact"
        Approximate intervals come from the out-of-fold predictions of other models than the
        refitted one, or from test rows that are related. Exact ones were calibrated on independent
        test rows, and cover at least the share that is asked for, on average, of rows that are
        exchangeable with those.
    n_rows : int
        The rows that calibrated them.
    """

    kind: Literal["approximate", "exact"]
    # Each row's residual over its scale or, for classes, the probability of its own class.
    scores: np.ndarray = field(repr=False)
    # The class of each score, or 0. Each class is calibrated on its own rows.
    labels: np.ndarray = field(repr=False)
    # The stratum of each score. Rows such as those of a fitted entity are calibrated apart.
    strata: np.ndarray = field(repr=False)
    # From the features to a row's stratum. None is a constant 0.
    stratify: Part | None = field(default=None, repr=False)
    # From the features and then the prediction. None is a constant 1.
    scale: Part | None = field(default=None, repr=False)
    # The target's least value, if most rows have it. Intervals then start there.
    floor: float | None = field(default=None, repr=False)
    # 0 if no target was negative. No interval starts under it.
    least: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("labels", "strata"):
            with np.errstate(invalid="ignore"):
                object.__setattr__(self, name, getattr(self, name).astype(np.int32))

    @property
    def n_rows(self) -> int:
        return len(self.scores)

    def with_scores(self, scores: np.ndarray, labels: np.ndarray, strata: np.ndarray) -> Self:
        """The scores are sorted, so that nothing ties one to its row."""
        order = np.argsort(scores, kind="stable")
        return replace(self, scores=scores[order], labels=labels[order], strata=strata[order])

    def _each_stratum(self) -> list[np.ndarray]:
        """Marks its scores."""
        return [self.strata == stratum for stratum in range(self.strata.max(initial=0) + 1)]

    def _by_stratum(self, values: np.ndarray, n_features: int) -> Part:
        """From the features, and any columns after them, to the row's line of `values`."""
        stratum = COLUMN_OF_ONES
        if self.stratify is not None:
            stratum = chain(Select(np.arange(n_features)), self.stratify)
        keys = np.arange(max(len(values), 2), dtype=float)[1:]
        lines = np.append(keys.astype(int) % len(values), 0)
        return chain(stratum, Lookup(keys, False, values[lines]))

    def cuts(self, level: float, n_features: int, n_classes: int) -> Part:
        """From the features to the least probability with which each class is in the set."""
        cuts = [
            [
                -conformal_quantile(-self.scores[rows & (self.labels == k)], level)
                for k in range(n_classes)
            ]
            for rows in self._each_stratum()
        ]
        return self._by_stratum(np.clip(cuts, 0.0, 1.0) * (1 - _ROUNDING) - 1e-15, n_features)

    def bounds(self, level: float, n_features: int, limits: tuple[float, float]) -> Part:
        """From the features and the prediction to both ends. The prediction lies between them."""
        multiples = np.array(
            [self._multiples(self.scores[rows], level) for rows in self._each_stratum()]
        )
        if multiples[:, 1].max() == inf:
            warn(
                f"{self.n_rows:,} rows calibrated the intervals, which is too few for a level of "
                f"{level:g}, so they have no ends. Lower the level, or calibrate on more rows."
            )
        both, outward = Select(np.zeros(2, int)), np.array([-1.0, 1.0])
        prediction = Select(np.array([n_features] * 2))
        scale = chain(self.scale or COLUMN_OF_ONES, both)
        offsets = Product((scale, self._by_stratum(multiples * (1 + _ROUNDING), n_features)))
        margin = chain(prediction, Function("square"), Function("sqrt"))
        margin = chain(
            margin, Clip(np.zeros(2), np.full(2, 1e150)), Rescale(1e-13 * outward, 0 * outward)
        )
        low = max(value for value in (limits[0], self.floor, self.least) if value is not None)
        ends = chain(
            Mix((prediction, offsets, margin), np.ones(3)),
            Clip(np.full(2, low), np.full(2, limits[1])),
        )
        # A model from a file may predict under the floor of the rows that calibrated it.
        lower = chain(Select(np.array([0, 2])), Function("row_minimum"), Select(np.array([0])))
        return chain(Concatenate((ends, prediction)), Concatenate((lower, Select(np.array([1])))))

    def _multiples(self, scores: np.ndarray, level: float) -> tuple[float, float]:
        """Of the scale, from the prediction to each end."""
        if self.floor is not None:
            return -inf, max(conformal_quantile(scores, level), 0.0)
        tail = (1 + level) / 2
        low, high = -conformal_quantile(-scores, tail), conformal_quantile(scores, tail)
        return min(low, 0.0), max(high, 0.0)

    def check(self, n_features: int, n_outputs: int) -> None:
        scores, n_strata = self.scores, 1 if self.stratify is None else _MAX_STRATA
        if not (
            scores.shape == self.labels.shape == self.strata.shape == (scores.size,)
            and not np.isnan(scores).any()
            and np.isin(self.labels, range(n_outputs)).all()
            and np.isin(self.strata, range(n_strata)).all()
            and (self.scale is None or self.scale.output_width(n_features + 1) == 1)
            and (self.stratify is None or self.stratify.output_width(n_features) == 1)
        ):
            raise InvalidModel("the intervals do not fit the model")


UNCALIBRATED = Intervals("approximate", np.empty(0), np.empty(0), np.empty(0))


def is_at_least(bounds: np.ndarray) -> Part:
    """1 for each column that is, and otherwise 0."""
    ones = np.ones(len(bounds))
    return chain(Within(bounds, inf * ones), Function("is_missing"), Rescale(-ones, ones))


def either_way(scores: np.ndarray) -> np.ndarray:
    """The same sizes with signs in turn. A drift that the past showed may reverse."""
    sizes = np.abs(scores)
    return sizes * (-1.0) ** np.argsort(np.argsort(sizes, kind="stable"))


def conformal_quantile(scores: np.ndarray, level: float) -> float:
    """A new score is at most this with probability `level`. It is infinite on too few rows."""
    rank = ceil(round((len(scores) + 1) * level, 9))
    return float(np.partition(scores, rank - 1)[rank - 1]) if 0 < rank <= len(scores) else inf
