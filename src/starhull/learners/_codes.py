"""Turning each column of a table into a few features, for the learners that need numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import ndtri

from starhull.graph import Affine, Lookup, Part, PerColumn, Select, Spline, chain
from starhull.learners._lesson import Lesson

_N_KNOTS = 32
_MOST_INDICATORS = 500  # Of all columns of categories together.
_ROWS_FOR_SCREENING = 20_000

# The kinds of term that a column adds to an additive model.
LEVELS, LINE, CURVE, WIGGLES = range(4)


@dataclass(frozen=True, eq=False)
class Code:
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

    def centred(self, X: np.ndarray) -> Self:
        return replace(self, table=self.table - self.part()(X[:, [self.column]]).mean(axis=0))

    def part(self) -> Part:
        if self.knots is None:
            return Lookup(np.arange(len(self.table) - 1.0), False, self.table)
        at_knots, flat = self.table[:-1], np.zeros((1, self.width))
        slopes = np.diff(at_knots, axis=0) / np.diff(self.knots)[:, None]
        pieces = np.array([np.vstack([at_knots[:1], at_knots]), np.vstack([flat, slopes, flat])])
        return Spline(self.knots, pieces, self.table[-1], 0.0)


def side_by_side(codes: Sequence[Code]) -> Part:
    columns = np.array([code.column for code in codes])
    return chain(Select(columns), PerColumn(tuple(code.part() for code in codes)))


def weighted_sum(codes: Sequence[Code], weights: np.ndarray, bias: np.ndarray) -> Part:
    """`side_by_side(codes)` times `weights`, with each column's share worked out in advance."""
    if len(codes) * len(bias) >= len(weights):
        return chain(side_by_side(codes), Affine(weights, bias))
    shares = np.split(weights, np.cumsum([code.width for code in codes])[:-1])
    summed = [code.times(share) for code, share in zip(codes, shares, strict=True)]
    return chain(side_by_side(summed), Affine(np.tile(np.eye(len(bias)), (len(codes), 1)), bias))


@dataclass(frozen=True, eq=False)
class Profile:
    """One column of a lesson. For numbers, each knot's value standardised, and its rank.

    `levels` has an indicator for each common category, or for a missing number.
    """

    column: int
    levels: np.ndarray
    knots: np.ndarray | None = None
    standard: np.ndarray = field(default_factory=partial(np.empty, 0))
    ranks: np.ndarray = field(default_factory=partial(np.empty, 0))

    def code(self, *at_knots: np.ndarray, level: float = 1.0) -> Code:
        """These features of the knots, for which missing is the median, and then the levels."""
        if self.knots is None:
            return Code(self.column, None, level * self.levels)
        table = np.column_stack([np.empty((len(self.knots), 0)), *at_knots])
        at_median = [np.interp(0.5, self.ranks, feature) for feature in table.T]
        return Code(
            self.column, self.knots, np.hstack([np.vstack([table, at_median]), level * self.levels])
        )

    def plain(self) -> Code:
        return self.code(self.standard)

    def place(self, rank_share: float, n_ramps: int = 0) -> Code:
        """A coordinate in which no outlier lies far off, and ramps over equal shares of rows."""
        n_distinct = len(self.ranks) - 2
        if n_distinct <= 2:
            return self.code(1.7 * (self.ranks > self.ranks[:1]), level=1.2)
        squeezed = self.standard / np.sqrt(1 + (self.standard / 4) ** 2)
        coordinate = (1 - rank_share) * squeezed + rank_share * ndtri(self.ranks)
        n_ramps = min(n_ramps, n_distinct - 1)
        ramps = np.clip(self.ranks[:, None] * n_ramps - np.arange(n_ramps), 0, 1)
        return self.code(coordinate, ramps, level=1.2)

    def terms(self, n_curves: int, n_wiggles: int) -> tuple[Code, np.ndarray]:
        """The features of a penalised spline, and the kind of each.

        Curves and wiggles are the leading components of a smooth and of a rough random function,
        so a ridge penalty on them is a penalty on roughness.
        """
        if self.knots is None:
            return self.code(), np.full(self.levels.shape[1], LEVELS)
        n_distinct = len(self.ranks) - 2
        spots = 0.5 * ndtri(self.ranks) + 1.7 * self.ranks
        apart = np.abs(spots[:, None] - spots)
        parts = {
            LINE: self.standard[:, None],
            CURVE: _components(np.exp(-(apart**2) / 4.5), n_curves if n_distinct > 2 else 0),
            WIGGLES: _components(np.exp(-apart), n_wiggles if n_distinct > 4 else 0),
        }
        widths = [*(part.shape[1] for part in parts.values()), self.levels.shape[1]]
        return self.code(*parts.values()), np.repeat([*parts, LEVELS], widths)


def _components(covariance: np.ndarray, count: int) -> np.ndarray:
    if count == 0:
        return np.empty((len(covariance), 0))
    centred = covariance - covariance.mean(axis=0)
    sizes, shapes = np.linalg.eigh(centred - centred.mean(axis=1, keepdims=True))
    kept = np.flatnonzero(sizes > 1e-6 * sizes[-1])[::-1][:count]
    return shapes[:, kept] * np.sqrt(sizes[kept] * len(sizes) / sizes.sum())


def profile_columns(lesson: Lesson, most: int) -> list[Profile]:
    """Of all the columns, or of the `most` that say most about the target on their own."""
    columns = np.arange(lesson.X.shape[1])
    if len(columns) > most:
        columns = np.sort(np.argsort(-_associations(lesson), kind="stable")[:most])
    n_categorical = int(np.count_nonzero(lesson.n_categories[columns]))
    n_levels = max(5, _MOST_INDICATORS // max(1, n_categorical))
    return [
        _profile_categories(j, lesson.X[:, j], lesson.n_categories[j], n_levels)
        if lesson.n_categories[j]
        else _profile_numbers(j, lesson.X[:, j])
        for j in columns.tolist()
    ]


def _profile_categories(column: int, values: np.ndarray, n_categories: int, most: int) -> Profile:
    codes = np.nan_to_num(values, nan=n_categories).astype(np.intp)
    counts = np.bincount(codes, minlength=n_categories + 1)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
    levels = np.eye(n_categories + 1)[:, kept]
    if not counts[-1]:
        levels[-1] = counts[kept] / len(codes)  # An unseen category is taken as the average one.
    return Profile(column, levels)


def _profile_numbers(column: int, values: np.ndarray) -> Profile:
    filled = np.sort(values[~np.isnan(values)])
    has_gaps = len(filled) < len(values)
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
    standard = ((knots - filled[0]) / span - shares.mean()) / (shares.std() or 1.0)
    levels = np.eye(len(knots) + 1)[:, len(knots) : len(knots) + has_gaps]
    return Profile(column, levels, knots, standard, np.pad(ranks, 1, "edge") / len(filled))


def _associations(lesson: Lesson) -> np.ndarray:
    """How much the target's mean differs between a column's quarters or categories, less chance."""
    step = 1 + len(lesson.y) // _ROWS_FOR_SCREENING
    targets, found = standard_targets(lesson)[::step], []
    for values, n_categories in zip(lesson.X[::step].T, lesson.n_categories, strict=True):
        if not n_categories:
            quartiles = np.sort(values)[np.arange(1, 4) * len(values) // 4]
            values = np.where(np.isnan(values), np.nan, np.searchsorted(quartiles, values))
        groups = np.nan_to_num(values + 1).astype(np.intp)
        counts = np.bincount(groups)
        squares = np.mean([np.bincount(groups, target) ** 2 for target in targets.T], axis=0)
        found.append((squares / np.maximum(counts, 1)).sum() - np.count_nonzero(counts))
    return np.array(found)


def standard_targets(lesson: Lesson) -> np.ndarray:
    """The target as columns of mean 0 and mean square 1, for tuning by least squares."""
    if lesson.n_classes > 2:
        common = np.argsort(-np.bincount(lesson.y), kind="stable")[:32]
        targets = (lesson.y[:, None] == common).astype(np.float64)
    elif lesson.n_classes or lesson.loss.takes == "means":
        targets = np.clip(lesson.y[:, None], -10.0, 10.0)
    else:
        targets = np.log(lesson.y[:, None] + 0.2)
    targets = targets - targets.mean(axis=0)
    return targets / (np.sqrt(np.mean(targets**2)) or 1.0)
