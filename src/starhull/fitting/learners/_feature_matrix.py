"""The matrix that a linear model is fitted on, built from blocks, and the graph of its scores."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from starhull.fitting.learners._column_stats import (
    Basis,
    encoder,
    sample_size,
    span_and_outer_knots,
)
from starhull.graph import (
    Affine,
    Clip,
    Concatenate,
    Function,
    Impute,
    Lookup,
    Mix,
    Part,
    Rescale,
    Select,
    Standardize,
    apply_part,
    chain,
)
from starhull.solvers import LinearFit
from starhull.tables import FeatureColumns


class Block(NamedTuple):
    """Some columns of the matrix.

    Attributes
    ----------
    matrix : callable
        Their values for some rows of the table, dense or sparse.
    scores : callable
        From their weights, to the graph that computes the weighted sum from a table's row.
    signs : ndarray
        For each column, the sign that its weight needs for the model to be monotone, or 0.
    is_linear : bool
        Whether that graph equals the matrix times the weights on new rows too.
    """

    matrix: Callable[[FeatureColumns], Any]
    scores: Callable[[np.ndarray], Part]
    signs: np.ndarray
    is_linear: bool = True


class FeatureMatrix:
    """Blocks side by side."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.signs = np.concatenate([block.signs for block in blocks])
        self.width = len(self.signs)

    def __call__(self, X: FeatureColumns) -> Any:
        """The matrix of these rows. It is sparse if any block is."""
        blocks = [block.matrix(X) for block in self.blocks]
        if any(map(sparse.issparse, blocks)):
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], "csr")
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]

    def score_graph(self, fit: LinearFit) -> Part:
        """From a table's row to the scores of a fit on the matrix."""
        terms = tuple(block.scores(weights) for block, weights in self._split(fit))
        total = Mix(terms, np.ones(len(terms))) if len(terms) > 1 else terms[0]
        return chain(total, Rescale(np.ones(len(fit.intercepts)), fit.intercepts))

    def scorer(self, X: FeatureColumns, keeps_matrix: bool) -> Callable[[LinearFit], np.ndarray]:
        """From a fit to what its graph gives these rows. A kept matrix is faster for many fits."""
        matrices = [b.matrix(X) if keeps_matrix and b.is_linear else None for b in self.blocks]

        def scores(fit: LinearFit) -> np.ndarray:
            return fit.intercepts + sum(
                apply_part(block.scores(weights), X) if matrix is None else matrix @ weights
                for (block, weights), matrix in zip(self._split(fit), matrices, strict=True)
            )

        return scores

    def _split(self, fit: LinearFit) -> Iterator[tuple[Block, np.ndarray]]:
        ends = np.cumsum([len(block.signs) for block in self.blocks])
        return zip(self.blocks, np.split(fit.weights.T.copy(), ends[:-1]), strict=True)


def dense_block(encode: Part, signs: np.ndarray) -> Block:
    """The outputs of a graph."""
    return Block(partial(apply_part, encode), partial(weighted_sum, encode), signs)


def weighted_sum(encode: Part, weights: np.ndarray) -> Part:
    return chain(encode, Affine(weights, np.zeros(weights.shape[1])))


def basis_block(X: FeatureColumns, bases: Sequence[Basis]) -> Block:
    """Splines and indicators. Where it saves work, each column's are summed ahead, and tamed."""
    block = dense_block(encoder(bases), np.concatenate([basis.signs(X) for basis in bases]))

    def scores(weights: np.ndarray) -> Part:
        n_scores = weights.shape[1]
        if len(bases) * n_scores >= len(weights):
            return block.scores(weights)
        shares = np.split(weights, np.cumsum([basis.width for basis in bases])[:-1])
        summed = [basis.times(share).tamed() for basis, share in zip(bases, shares, strict=True)]
        return weighted_sum(encoder(summed), np.tile(np.eye(n_scores), (len(bases), 1)))

    return block._replace(scores=scores, is_linear=all(basis.knots is None for basis in bases))


def indicator_block(
    feature: int, places: np.ndarray, scale: float = 1.0, dtype: type = np.float64
) -> Block:
    """Sparse indicators of a category. `places` has each code's column, or -1 if it has none."""
    width = places.max() + 1

    def matrix(X: FeatureColumns) -> Any:
        columns = places[X.codes(feature)]
        starts = np.append(0, np.cumsum(columns >= 0))
        entries = np.full(starts[-1], scale), columns[columns >= 0], starts
        return sparse.csr_matrix(entries, (len(columns), width))

    def scores(weights: np.ndarray) -> Part:
        table = scale * np.pad(weights, ((0, 1), (0, 0)))[places]
        lookup = Lookup(np.arange(len(places) - 1), False, table.astype(dtype))
        return chain(Select(np.array([feature])), lookup)

    return Block(matrix, scores, np.zeros(width))


class Numbers(NamedTuple):
    """Numeric columns: clipped, with the median for a blank, and standardised.

    They are handled all at once, since a spline for each is slow when there are thousands.
    """

    columns: np.ndarray
    clip: Part
    medians: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    with_blanks: np.ndarray

    @classmethod
    def of(cls, X: FeatureColumns, columns: np.ndarray) -> Self:
        stats = np.hstack([np.empty((6, 0)), *map(_number_stats, X.number_blocks(columns))])
        low, high, medians, means, scales, n_blanks = stats
        return cls(columns, Clip(low, high), medians, means, scales, columns[n_blanks > 0])

    @classmethod
    def of_sample(cls, X: FeatureColumns, columns: np.ndarray) -> Self:
        return cls.of(X.fixed_sample(sample_size(len(columns))), columns)

    def blocks(self, X: FeatureColumns, factor: float = 1.0) -> list[Block]:
        """The values and then indicators of blanks, all times `factor`. Empty if no columns."""
        standardize = Standardize(self.means, self.scales)
        encode: Part = chain(Select(self.columns), self.clip, Impute(self.medians), standardize)
        if len(self.with_blanks):
            encode = Concatenate((encode, chain(Select(self.with_blanks), Function("is_missing"))))
        signs = np.pad(X.monotone[self.columns], (0, len(self.with_blanks)))
        if factor != 1:
            encode = chain(encode, Rescale(np.full(len(signs), factor), np.zeros(len(signs))))
        return [dense_block(encode, signs)] if len(signs) else []


def _number_stats(values: np.ndarray) -> np.ndarray:
    """For each row of `values`: its outer knots, median, mean, deviation and count of blanks."""
    ordered, n_filled = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1)
    ordered[n_filled == 0] = 0.0
    count = np.maximum(n_filled, 1)
    picks = np.column_stack([0 * count, (count - 1) // 2, count // 2, count - 1])
    first, under_middle, over_middle, last = np.take_along_axis(ordered, picks, axis=1).T
    median = under_middle / 2 + over_middle / 2
    span, low, high = span_and_outer_knots(first, last)
    shares = (ordered - first[:, None]) / span[:, None]  # So that no square overflows.
    mean, deviation = np.nanmean(shares, axis=1), np.nanstd(shares, axis=1)
    scale = span * np.where(deviation > 0, deviation, 1.0)
    return np.array([low, high, median, first + span * mean, scale, values.shape[1] - n_filled])
