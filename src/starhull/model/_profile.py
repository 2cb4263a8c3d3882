"""A small profile of each column's training values, and the test of a batch against it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from starhull._runtime import listing, warn
from starhull.graph import InvalidModel
from starhull.model._records import checked, stored_floats
from starhull.tables import Feature, Schema

MIN_DRIFT_ROWS = 50  # A few rows are often alike on purpose.
_LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95, 0.99])
_ROWS_PER_BATCH, _FALSE_ALARM_RATE, _COLUMNS_NAMED = 2000, 0.001, 3


class Drift(NamedTuple):
    """The largest difference between a column's values in a batch and in training.

    Attributes
    ----------
    column : str
    cells : str
        Which cells it is about, such as "blank" or "above 400".
    share, training_share : float
        Of the column's cells, those that are so.
    is_far : bool
        Whether the difference is large, and too large for chance.
    """

    column: str
    cells: str
    share: float
    training_share: float
    is_far: bool

    def __str__(self) -> str:
        return (
            f"{self.share:.0%} of {self.column!r} is {self.cells}, against "
            f"{self.training_share:.0%} in training"
        )


@dataclass(frozen=True, eq=False)
class Profile:
    """For the first feature of each column, a row of `points` and one of `shares`.

    The points are quantiles, or the commonest categories, and NaN where unused. The shares are of
    filled cells at or under, or equal to, each point. Two more follow them: the share of missing
    cells, and by how much new categories may be expected to raise it.
    """

    n_rows: int
    points: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, schema: Schema, time: str | None) -> Self:
        """From a random sample of the training rows. Dates and `time` are expected to move on."""
        columns = _profiled(schema)
        points, new = np.full((len(columns), len(_LEVELS)), np.nan), np.zeros(len(columns))
        for row, (position, feature) in enumerate(columns):
            values = np.sort(np.asarray(features[:, position]))
            values = values[: np.count_nonzero(~np.isnan(values))]
            if feature.categories is not None:
                codes, counts = np.unique(values, return_counts=True)
                common = codes[np.argsort(-counts, kind="stable")[: len(_LEVELS)]]
                points[row, : len(common)] = common
                # Good and Turing's estimate. On a sample it errs on the high side.
                new[row] = np.count_nonzero(counts == 1) / len(features)
            elif len(values) and not (feature.is_date or feature.is_text or feature.name == time):
                points[row] = values[(_LEVELS * len(values)).astype(int)]
        tally = Tally(cls(len(features), points, points), schema)
        tally.count(features, 1.0)
        return cls(len(features), points, np.column_stack([tally.shares(), new]))

    @classmethod
    def from_document(cls, stored: dict[str, Any], schema: Schema) -> Self:
        points, shares = stored_floats(stored["points"]), stored_floats(stored["shares"])
        profile = cls(checked(stored["n_rows"], int, "profile"), points, shares)
        profile.check(schema)
        return profile

    def check(self, schema: Schema) -> None:
        n_columns, n_points = len(_profiled(schema)), len(_LEVELS)
        shapes = (n_columns, n_points), (n_columns, n_points + 2)
        if (self.points.shape, self.shares.shape) != shapes or self.n_rows < 1:
            raise InvalidModel("the profile does not fit the model")
        for (_, feature), points in zip(_profiled(schema), self.points, strict=True):
            if feature.categories and ((points < 0) | (points >= len(feature.categories))).any():
                raise InvalidModel("the profile names a category that the model lacks")


def _profiled(schema: Schema) -> list[tuple[int, Feature]]:
    """An exposure is left out, since asking for rates sets it to 1 in every row."""
    features = schema.features
    return [
        (position, feature)
        for position, feature in enumerate(features)
        if not feature.is_exposure and (not position or features[position - 1].name != feature.name)
    ]


class Tally:
    """Counts the cells of a table against a profile, a batch at a time."""

    def __init__(self, profile: Profile, schema: Schema) -> None:
        self._profile, self._schema, self._columns = profile, schema, _profiled(schema)
        self._counts = np.zeros((len(self._columns), len(_LEVELS) + 1))
        self._n_rows, self._n_sampled = 0.0, 0

    def add(self, values: np.ndarray) -> None:
        """A batch of the schema's reader, of which a bounded sample is counted."""
        size = min(len(values), _ROWS_PER_BATCH)
        if size >= MIN_DRIFT_ROWS or (size and self._n_rows):
            rows = np.random.default_rng(0).choice(len(values), size, replace=False, shuffle=False)
            self.count(self._schema._features(values[rows]), len(values) / size)

    def count(self, features: np.ndarray, weight: float) -> None:
        positions = [position for position, _ in self._columns]
        values = np.ascontiguousarray(np.asarray(features).T[positions])
        is_category = np.array([feature.categories is not None for _, feature in self._columns])
        for at, points in enumerate(self._profile.points.T[..., None]):
            for own, compare in ((is_category, np.equal), (~is_category, np.less_equal)):
                found = np.count_nonzero(compare(values[own], points[own]), axis=1)
                self._counts[own, at] += weight * found
        self._counts[:, -1] += weight * np.count_nonzero(np.isnan(values), axis=1)
        self._n_rows += weight * len(features)
        self._n_sampled += len(features)

    def shares(self) -> np.ndarray:
        n_filled = np.maximum(self._n_rows - self._counts[:, -1:], 1e-9)
        found = np.hstack([self._counts[:, :-1] / n_filled, self._counts[:, -1:] / self._n_rows])
        return found.clip(0, 1)

    def drifts(self) -> list[Drift]:
        """One for each column, the farthest first. None for a small batch."""
        if self._n_sampled < MIN_DRIFT_ROWS:
            return []
        found, profile = self.shares(), self._profile
        expected = profile.shares[:, :-1]
        tolerance = 0.1 + 0.5 * np.sqrt(np.abs(expected * (1 - expected)))
        low, high = expected - tolerance, expected + tolerance
        low[:, -1], high[:, -1] = 0.0, high[:, -1] + profile.shares[:, -1]
        # Chernoff's bound on the chance of this share, were the true one just tolerable.
        is_of_filled = np.arange(found.shape[1]) < len(_LEVELS)
        n_cells = self._n_sampled * (1 - found[:, -1:] * is_of_filled)
        n_training = profile.n_rows * (1 - expected[:, -1:] * is_of_filled)
        n_both = n_cells * n_training / np.maximum(n_cells + n_training, 1e-9)
        surprise = n_both * _divergence(found, found.clip(low, high))
        is_far = surprise > math.log(2 * found.size / _FALSE_ALARM_RATE)
        gaps = np.where(n_both > 0.5, np.abs(found - expected), -1.0)
        gaps[:, :-1][np.isnan(profile.points)] = -1.0
        worst = np.where(is_far, 1 + surprise, gaps).argmax(axis=1)
        drifts = [
            _describe(feature, points, at, shares[at], before[at], bool(far[at]))
            for (_, feature), points, at, shares, before, far in zip(
                self._columns, profile.points, worst, found, expected, is_far, strict=True
            )
        ]
        return sorted(drifts, key=lambda d: (not d.is_far, -abs(d.share - d.training_share)))

    def warn(self) -> None:
        if far := [drift for drift in self.drifts() if drift.is_far]:
            others = [drift.column for drift in far[_COLUMNS_NAMED:]]
            warn(
                f"These rows are far from the training rows: "
                f"{'; '.join(map(str, far[:_COLUMNS_NAMED]))}. "
                + f"Also far: {listing(others)}. " * bool(others)
                + "Check the units and the source. If the change is real, fit again."
            )


def _divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Kullback and Leibler's, between two coins."""
    p, q = p.clip(1e-12, 1 - 1e-12), q.clip(1e-12, 1 - 1e-12)
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


def _describe(
    feature: Feature, points: np.ndarray, at: int, share: float, before: float, is_far: bool
) -> Drift:
    if at == len(points) or np.isnan(points[at]):
        cells = "blank" if feature.categories is None else "blank or an unseen category"
    elif feature.categories is not None:
        cells = repr(feature.categories[int(points[at])][:40])
    elif share > before:
        cells = f"at most {points[at]:,.6g}"
    else:
        cells, share, before = f"above {points[at]:,.6g}", 1 - share, 1 - before
    return Drift(feature.name, cells, float(share), float(before), is_far)
