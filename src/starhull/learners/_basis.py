"""Basis expansions: a few features of one column, for the learners that need numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from starhull.data import FeatureColumns
from starhull.graph import Affine, Lookup, Part, PerColumn, Select, Spline, chain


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
        return replace(
            self, table=self.table - self.part()(X.column(self.column)[:, None]).mean(axis=0)
        )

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
