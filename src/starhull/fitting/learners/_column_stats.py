"""What a training set shows of each column, which are strongest, and their basis expansions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from starhull.fitting.learners._base import TrainingSet
from starhull.graph import Lookup, Part, PerColumn, Select, Spline, chain
from starhull.tables import FeatureColumns, blurred

_N_KNOTS = 32  # The most that a column of numbers has, at its quantiles.
_PIECES_AT_FULL_SIZE = 9
MAX_INDICATORS = 500  # Of all columns of categories together.
_MAX_ROWS = 50_000  # Of the sample that the statistics are taken from.
_MAX_CELLS = 25_000_000  # A wide table's sample has fewer rows.

# The kinds of term that a column adds to an additive model.
INDICATORS, LINEAR, SMOOTH, ROUGH = range(4)
_ROWS_FOR_SCREENING = 20_000  # Of the sample in which columns are ranked.


@dataclass(frozen=True, eq=False)
class Basis:
    """A column's features: `table` has a row for each knot or category, and a last for missing.

    Between knots the features are interpolated, and beyond the ends they stay as they are.
    The first `n_rising` of them never fall as the column rises.
    """

    column: int
    knots: np.ndarray | None
    table: np.ndarray
    n_rising: int = 0

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def signs(self, X: FeatureColumns) -> np.ndarray:
        """The sign that each feature's coefficient needs, for their sum to be monotone."""
        return X.monotone[self.column] * (np.arange(self.width) < self.n_rising)

    def times(self, matrix: np.ndarray) -> Self:
        return replace(self, table=self.table @ matrix)

    def tamed(self) -> Self:
        """Limits how far each feature moves beyond the fitted range, to how far it moves within.

        Out there only a spline's linear term goes on, and it can be huge where the other terms
        cancel it on the fitted rows.
        """
        if self.knots is None:
            return self
        table, reach = self.table.copy(), np.ptp(self.table[1:-2], axis=0)
        table[[0, -2]] = table[[0, -2]].clip(table[[1, -3]] - reach, table[[1, -3]] + reach)
        return replace(self, table=table)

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
        # Many pieces at their full size would drown the other inputs.
        pieces *= np.sqrt(_PIECES_AT_FULL_SIZE / max(n_pieces, _PIECES_AT_FULL_SIZE))
        return self.basis(coordinate, pieces, indicator_scale=1.2)

    def spline_basis(
        self, n_smooth: int, n_rough: int, rising: bool = False
    ) -> tuple[Basis, np.ndarray]:
        """The features of a penalised spline, and the kind of each.

        The bases are the leading components of a smooth and of a rough Gaussian process,
        so a ridge penalty on them is a penalty on roughness. With `rising`, each feature rises
        with the column instead, so that the signs of their coefficients can make it monotone.
        """
        if self.knots is None:
            return self.basis(), np.full(self.indicators.shape[1], INDICATORS)
        n_distinct = len(self.ranks) - 2
        positions = 0.5 * ndtri(self.ranks) + 1.7 * self.ranks
        n_smooth, n_rough = n_smooth * (n_distinct > 2), n_rough * (n_distinct > 4)
        if rising:
            smooth, rough = _rising_steps(positions, n_smooth), _ramps(positions, n_rough)
        else:
            distances = np.abs(positions[:, None] - positions)
            smooth = _principal_components(np.exp(-(distances**2) / 4.5), n_smooth)
            rough = _principal_components(np.exp(-distances), n_rough)
        parts = {LINEAR: self.standardized[:, None], SMOOTH: smooth, ROUGH: rough}
        widths = [part.shape[1] for part in parts.values()]
        basis = replace(self.basis(*parts.values()), n_rising=rising * sum(widths))
        return basis, np.repeat([*parts, INDICATORS], [*widths, self.indicators.shape[1]])


def _rising_steps(positions: np.ndarray, count: int) -> np.ndarray:
    """Broad, overlapping S-curves, the outer ones centred on the column's ends."""
    centres = np.linspace(positions[0], positions[-1], count)
    return 2 * ndtr((positions[:, None] - centres) / 0.9)


def _ramps(positions: np.ndarray, count: int) -> np.ndarray:
    """Each rises over its own short stretch, so their sum is a random walk."""
    along = (positions - positions[0]) / (np.ptp(positions) or 1.0) * count
    return np.clip(along[:, None] - np.arange(count), 0, 1) * 2 / np.sqrt(max(count, 1))


def _principal_components(covariance: np.ndarray, count: int) -> np.ndarray:
    if count == 0:
        return np.empty((len(covariance), 0))
    centred = covariance - covariance.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centred - centred.mean(axis=1, keepdims=True))
    leading = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues[-1])[::-1][:count]
    return eigenvectors[:, leading] * np.sqrt(
        eigenvalues[leading] * len(eigenvalues) / eigenvalues.sum()
    )


def column_stats(train: TrainingSet, max_columns: int) -> list[ColumnStats]:
    return stats_of(train.X, strongest_columns(train, max_columns))


def sample_size(n_columns: int) -> int:
    """The most rows to take the statistics of this many columns from."""
    return min(_MAX_ROWS, _MAX_CELLS // max(1, n_columns))


def stats_of(X: FeatureColumns, columns: np.ndarray) -> list[ColumnStats]:
    n_rows = min(X.shape[0], sample_size(len(columns)))
    n_categorical = int(np.count_nonzero(X.n_categories[columns]))
    max_indicators = max(5, MAX_INDICATORS // max(1, n_categorical))
    known: dict[int, ColumnStats] = X.cached(("column stats", n_rows, max_indicators), dict)
    if missing := [j for j in columns.tolist() if j not in known]:
        sample = X.fixed_sample(n_rows)
        for j in missing:
            if X.n_categories[j]:
                known[j] = _category_stats(j, sample.column(j), X.n_categories[j], max_indicators)
            else:
                known[j] = _number_stats(j, sample.column(j))
    return [known[j] for j in columns.tolist()]


def _category_stats(
    column: int, values: np.ndarray, n_categories: int, max_indicators: int
) -> ColumnStats:
    codes = np.nan_to_num(values, nan=n_categories).astype(np.intp)
    counts = np.bincount(codes, minlength=n_categories + 1)
    n_common = min(max_indicators, np.count_nonzero(counts))
    common = np.sort(np.argsort(-counts, kind="stable")[:n_common])
    indicators = (np.arange(n_categories + 1)[:, None] == common).astype(np.float64)
    if not counts[-1]:  # An unseen category is taken as the average one.
        indicators[-1] = counts[common] / len(codes)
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
    knots[1:-1] = blurred(filled)[np.searchsorted(filled, knots[1:-1])]
    knots, distinct = np.unique(knots, return_index=True)  # Rounding can make two of them meet.
    span, low, high = span_and_outer_knots(knots[0], knots[-1])
    knots, ranks = np.concatenate([[low], knots, [high]]), ranks[distinct]
    shares = (filled - filled[0]) / span
    standardized = ((knots - filled[0]) / span - shares.mean()) / (shares.std() or 1.0)
    indicators = np.eye(len(knots) + 1)[:, len(knots) : len(knots) + has_missing]
    ranks = np.pad(ranks, 1, "edge") / len(filled)
    return ColumnStats(column, indicators, knots, standardized, ranks)


def span_and_outer_knots(first: Any, last: Any) -> tuple[np.ndarray, ...]:
    """The outer knots let a line run on for half its length, and no further."""
    span = np.where(last > first, last - first, np.where(first == 0, 1.0, abs(first)))
    below, above = (np.maximum(span / 2, np.spacing(abs(end))) for end in (first, last))
    return span, first - below, last + above


def strongest_columns(train: TrainingSet, max_columns: int) -> np.ndarray:
    """All the columns, or those that say most about the target on their own, in order."""
    if train.X.shape[1] <= max_columns:
        return np.arange(train.X.shape[1])
    strengths = train.X.cached(("strengths", train.objective.link), partial(_strengths, train))
    return np.sort(np.argsort(-strengths, kind="stable")[:max_columns])


def _strengths(train: TrainingSet) -> np.ndarray:
    """How much the target's mean differs between a column's quarters or categories, less chance."""
    # A column that tells rare targets apart does so in a sample that is rich in them, too.
    sample = replace(train, rng=np.random.default_rng(0)).subsample(_ROWS_FOR_SCREENING)
    X, targets = sample.X, sample.least_squares_targets()
    strengths, numeric = np.empty(X.shape[1]), np.flatnonzero(X.n_categories == 0)
    by_block = (_by_quarter(block, targets) for block in X.number_blocks(numeric))
    strengths[numeric] = np.concatenate([np.empty(0), *by_block])
    for feature in np.flatnonzero(X.n_categories).tolist():
        groups = np.nan_to_num(X.column(feature) + 1).astype(np.intp)
        sums = np.column_stack([np.bincount(groups, target) for target in targets.T])
        strengths[feature] = _explained(sums, np.bincount(groups)).sum()
    return strengths


def _by_quarter(block: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """`block` has a row for each column. Missing values make a fifth group."""
    quartiles = np.sort(block, axis=1)[:, np.arange(1, 4) * block.shape[1] // 4]
    groups = np.where(np.isnan(block), 4, sum(block > edge[:, None] for edge in quartiles.T))
    members = ((groups == group).astype(np.float64) for group in range(5))
    return np.sum([_explained(rows @ targets, rows.sum(axis=1)) for rows in members], axis=0)


def _explained(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each group's share of the sum of squares. By chance it is 1, as targets are standardised."""
    return np.mean(sums**2, axis=1) / np.maximum(counts, 1) - (counts > 0)
