"""What a training set shows of each column, and the basis expansions that are built from that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import ndtri

from starhull.data import FeatureColumns
from starhull.graph import Affine, Lookup, Part, PerColumn, Select, Spline, chain
from starhull.learners._base import TrainingSet

_N_KNOTS = 32
_MAX_INDICATORS = 500  # Of all columns of categories together.
_MAX_ROWS, _MAX_CELLS = 50_000, 25_000_000
_ROWS_FOR_SCREENING = 20_000

# The kinds of term that a column adds to an additive model.
INDICATORS, LINEAR, SMOOTH, ROUGH = range(4)


@dataclass(frozen=True, eq=False)
class Basis:
    """A column's features: `table` has a row for each knot or category, and a last for missing.

    Between knots the features are interpolated, and beyond the ends they stay as they are.
    """

    column: int
    knots: np.ndarray | None
    table: np.ndarray

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def times(self, matrix: np.ndarray) -> Self:
        return replace(self, table=self.table @ matrix)

    def centred(self, X: FeatureColumns) -> Self:
        means = self.part()(X.column(self.column)[:, None]).mean(axis=0)
        return replace(self, table=self.table - means)

    def part(self) -> Part:
        if self.knots is None:
            return Lookup(np.arange(len(self.table) - 1.0), False, self.table)
        at_knots, flat = self.table[:-1], np.zeros((1, self.width))
        slopes = np.diff(at_knots, axis=0) / np.diff(self.knots)[:, None]
        pieces = np.array([np.vstack([at_knots[:1], at_knots]), np.vstack([flat, slopes, flat])])
        return Spline(self.knots, pieces, self.table[-1], 0.0)


def encoder(bases: Sequence[Basis]) -> Part:
    """From a table's columns to the features of all the bases, side by side."""
    columns = np.array([basis.column for basis in bases])
    return chain(Select(columns), PerColumn(tuple(basis.part() for basis in bases)))


def weighted_sum(bases: Sequence[Basis], weights: np.ndarray, bias: np.ndarray) -> Part:
    """`encoder(bases)` times `weights`, with each column's share worked out in advance."""
    if len(bases) * len(bias) >= len(weights):
        return chain(encoder(bases), Affine(weights, bias))
    shares = np.split(weights, np.cumsum([basis.width for basis in bases])[:-1])
    summed = [basis.times(share) for basis, share in zip(bases, shares, strict=True)]
    return chain(encoder(summed), Affine(np.tile(np.eye(len(bias)), (len(bases), 1)), bias))


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """One column. For numbers, it holds the standardised value and the rank of each knot.

    `indicators` has an indicator for each common category, or for a missing number.
    """

    column: int
    indicators: np.ndarray
    knots: np.ndarray | None = None
    standardized: np.ndarray = field(default_factory=partial(np.empty, 0))
    ranks: np.ndarray = field(default_factory=partial(np.empty, 0))

    def basis(self, *at_knots: np.ndarray, indicator_scale: float = 1.0) -> Basis:
        """Features with these values at the knots, then the indicators. Missing is the median."""
        if self.knots is None:
            return Basis(self.column, None, indicator_scale * self.indicators)
        table = np.column_stack([np.empty((len(self.knots), 0)), *at_knots])
        at_median = [np.interp(0.5, self.ranks, feature) for feature in table.T]
        table = np.hstack([np.vstack([table, at_median]), indicator_scale * self.indicators])
        return Basis(self.column, self.knots, table)

    def linear_basis(self) -> Basis:
        return self.basis(self.standardized)

    def robust_basis(self, rank_weight: float, n_pieces: int = 0) -> Basis:
        """A soft-clipped value mixed with its normal score, and a piecewise-linear encoding."""
        n_distinct = len(self.ranks) - 2
        if n_distinct <= 2:
            return self.basis(1.7 * (self.ranks > self.ranks[:1]), indicator_scale=1.2)
        soft_clipped = self.standardized / np.sqrt(1 + (self.standardized / 4) ** 2)
        coordinate = (1 - rank_weight) * soft_clipped + rank_weight * ndtri(self.ranks)
        n_pieces = min(n_pieces, n_distinct - 1)
        pieces = np.clip(self.ranks[:, None] * n_pieces - np.arange(n_pieces), 0, 1)
        return self.basis(coordinate, pieces, indicator_scale=1.2)

    def spline_basis(self, n_smooth: int, n_rough: int) -> tuple[Basis, np.ndarray]:
        """The features of a penalised spline, and the kind of each.

        The bases are the leading components of a smooth and of a rough Gaussian process,
        so a ridge penalty on them is a penalty on roughness.
        """
        if self.knots is None:
            return self.basis(), np.full(self.indicators.shape[1], INDICATORS)
        n_distinct = len(self.ranks) - 2
        positions = 0.5 * ndtri(self.ranks) + 1.7 * self.ranks
        distances = np.abs(positions[:, None] - positions)
        smooth, rough = np.exp(-(distances**2) / 4.5), np.exp(-distances)
        parts = {
            LINEAR: self.standardized[:, None],
            SMOOTH: _principal_components(smooth, n_smooth if n_distinct > 2 else 0),
            ROUGH: _principal_components(rough, n_rough if n_distinct > 4 else 0),
        }
        widths = [*(part.shape[1] for part in parts.values()), self.indicators.shape[1]]
        return self.basis(*parts.values()), np.repeat([*parts, INDICATORS], widths)


def _principal_components(covariance: np.ndarray, count: int) -> np.ndarray:
    if count == 0:
        return np.empty((len(covariance), 0))
    centred = covariance - covariance.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centred - centred.mean(axis=1, keepdims=True))
    kept = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues[-1])[::-1][:count]
    return eigenvectors[:, kept] * np.sqrt(eigenvalues[kept] * len(eigenvalues) / eigenvalues.sum())


def column_stats(train: TrainingSet, max_columns: int) -> list[ColumnStats]:
    """Of all the columns, or of those that say most about the target on their own."""
    X, columns = train.X, np.arange(train.X.shape[1])
    if len(columns) > max_columns:
        strengths = X.cached(("associations", train.objective.link), partial(_associations, train))
        columns = np.sort(np.argsort(-strengths, kind="stable")[:max_columns])

    def compute() -> list[ColumnStats]:
        sample = X.fixed_sample(min(_MAX_ROWS, _MAX_CELLS // len(columns)))
        n_categorical = int(np.count_nonzero(X.n_categories[columns]))
        max_indicators = max(5, _MAX_INDICATORS // max(1, n_categorical))
        return [
            _category_stats(j, sample.column(j), X.n_categories[j], max_indicators)
            if X.n_categories[j]
            else _number_stats(j, sample.column(j))
            for j in columns.tolist()
        ]

    return X.cached(("column stats", columns.tobytes()), compute)


def _category_stats(
    column: int, values: np.ndarray, n_categories: int, max_indicators: int
) -> ColumnStats:
    codes = np.nan_to_num(values, nan=n_categories).astype(np.intp)
    counts = np.bincount(codes, minlength=n_categories + 1)
    n_kept = min(max_indicators, np.count_nonzero(counts))
    kept = np.sort(np.argsort(-counts, kind="stable")[:n_kept])
    indicators = np.eye(n_categories + 1)[:, kept]
    if not counts[-1]:  # An unseen category is taken as the average one.
        indicators[-1] = counts[kept] / len(codes)
    return ColumnStats(column, indicators)


def _number_stats(column: int, values: np.ndarray) -> ColumnStats:
    filled = np.sort(values[~np.isnan(values)])
    has_missing = len(filled) < len(values)
    filled = filled if len(filled) else np.zeros(1)
    knots = np.unique(filled)
    if len(knots) > _N_KNOTS:
        picks = np.linspace(0, len(filled) - 1, _N_KNOTS).round().astype(int)
        knots = np.unique(filled[picks])
    ranks = (np.searchsorted(filled, knots) + np.searchsorted(filled, knots, "right")) / 2
    # Two outer knots let a line run on for half its length, and no further.
    span = knots[-1] - knots[0] or abs(knots[0]) or 1.0
    outer = knots[[0, -1]] + np.maximum(span / 2, np.spacing(abs(knots[[0, -1]]))) * [-1, 1]
    knots = np.concatenate([outer[:1], knots, outer[1:]])
    shares = (filled - filled[0]) / span
    standardized = ((knots - filled[0]) / span - shares.mean()) / (shares.std() or 1.0)
    indicators = np.eye(len(knots) + 1)[:, len(knots) : len(knots) + has_missing]
    ranks = np.pad(ranks, 1, "edge") / len(filled)
    return ColumnStats(column, indicators, knots, standardized, ranks)


def _associations(train: TrainingSet) -> np.ndarray:
    """How much the target's mean differs between a column's quarters or categories, less chance."""
    rows = np.arange(0, len(train), 1 + len(train) // _ROWS_FOR_SCREENING)
    X, targets, found = train.X.take(rows), train.least_squares_targets()[rows], []
    for feature, n_categories in enumerate(X.n_categories):
        values = X.column(feature)
        if not n_categories:
            quartiles = np.sort(values)[np.arange(1, 4) * len(values) // 4]
            values = np.where(np.isnan(values), np.nan, np.searchsorted(quartiles, values))
        groups = np.nan_to_num(values + 1).astype(np.intp)
        counts = np.bincount(groups)
        squares = np.mean([np.bincount(groups, target) ** 2 for target in targets.T], axis=0)
        found.append((squares / np.maximum(counts, 1)).sum() - np.count_nonzero(counts))
    return np.array(found)
