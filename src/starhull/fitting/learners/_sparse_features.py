"""A sparse matrix of a table: indicators of all categories, and TF-IDF vectors of its texts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from starhull.fitting.learners._base import TableSize
from starhull.fitting.learners._target_statistics import smoothing
from starhull.graph import Affine, Lookup, Mix, Part, Select, TextScores, chain, count_ngrams
from starhull.tables import FeatureColumns

MAX_TEXT_LENGTH = 10_000
_MAX_WEIGHTS = 200_000  # Of one column's n-grams, over all scores.
# Character n-grams help with names and titles. In sentences they cost much, and add noise.
_MAX_MEAN_LENGTH, _MAX_CHARACTERS, _CHARACTERS_READ = 60, 3_000_000, 200
# An n-gram is penalised like a category that is smoothed by this many rows, and none less than 1.
_SMOOTHING_OF_TEXT = 1.5


class Block(NamedTuple):
    """Some columns of the matrix. `part` turns their weights into the same sum of a table's row."""

    width: int
    matrix: Callable[[FeatureColumns], Any]
    part: Callable[[np.ndarray], Part]


class SparseFeatures(NamedTuple):
    blocks: list[Block]

    @classmethod
    def fit(
        cls,
        X: FeatureColumns,
        targets: np.ndarray,
        weights: np.ndarray,
        n_scores: int,
        max_length: int,
    ) -> "SparseFeatures":
        """`targets` only set the scale of each column's indicators, and so their penalty."""
        blocks = [
            _indicators(X, j, targets, weights) for j in np.flatnonzero(X.n_categories).tolist()
        ]
        for feature in np.flatnonzero(X.is_text).tolist():
            blocks += _ngrams(X, feature, max_length, _MAX_WEIGHTS // n_scores)
        return cls([block for block in blocks if block.width])

    def matrix(self, X: FeatureColumns) -> Any:
        return sparse.hstack([block.matrix(X) for block in self.blocks], "csr")

    def score_graph(self, weights: np.ndarray, bias: np.ndarray) -> Part:
        shares = np.split(weights, np.cumsum([block.width for block in self.blocks])[:-1])
        terms = [block.part(own) for block, own in zip(self.blocks, shares, strict=True)]
        constant = chain(Select(np.arange(0)), Affine(np.empty((0, len(bias))), bias))
        return Mix((constant, *terms), np.ones(len(terms) + 1))


def count_entries(size: TableSize, max_length: int) -> float:
    """Roughly: a word and its pair for six characters, less those that are too rare to keep."""
    lengths = [min(length, max_length) for length in size.text_lengths]
    of_texts = sum(n / 4 + 2 * n * _is_short(n, size.n_rows) for n in lengths)
    return size.n_rows * (len(size.n_categories) + of_texts)


def _is_short(mean_length: float, n_rows: int) -> bool:
    return mean_length <= _MAX_MEAN_LENGTH and mean_length * n_rows <= _MAX_CHARACTERS


def _indicators(X: FeatureColumns, feature: int, targets: np.ndarray, weights: np.ndarray) -> Block:
    recode = X.told_apart(feature)
    codes, n_codes = recode[X.codes(feature)], len(recode)
    counts = np.bincount(codes, weights, n_codes)
    priors = [smoothing(np.bincount(codes, weights * y, n_codes), counts) for y in targets.T]
    scale = np.sqrt(_SMOOTHING_OF_TEXT * np.mean(1 / np.maximum(priors, 1.0)))

    def matrix(rows: FeatureColumns) -> Any:
        n_rows = rows.shape[0]
        entries = np.full(n_rows, scale), recode[rows.codes(feature)], np.arange(n_rows + 1)
        return sparse.csr_matrix(entries, (n_rows, n_codes))

    def part(weights: np.ndarray) -> Part:
        table = (scale * weights[recode]).astype(np.float32)  # Halves the model file.
        return chain(Select(np.array([feature])), Lookup(np.arange(n_codes - 1), False, table))

    return Block(n_codes, matrix, part)


def _ngrams(X: FeatureColumns, feature: int, max_length: int, max_ngrams: int) -> Iterator[Block]:
    yield _tfidf(X, feature, "words and signs", max_length, max_ngrams)
    # The whole table decides, so that every split has the same kinds of n-gram.
    whole = replace(X, rows=None)
    if _is_short(whole.mean_text_length(feature), whole.shape[0]):
        yield _tfidf(X, feature, "characters and signs", _CHARACTERS_READ, max_ngrams)


def _tfidf(X: FeatureColumns, feature: int, analyzer: str, length: int, max_ngrams: int) -> Block:
    """Of the n-grams that are in at least two different texts of these rows."""
    # Counting needs no target and no choice of rows, so all the splits share it.
    key = "n-grams", *X.places[feature], analyzer, length
    first, keys, counts = X.cache.find(key, partial(_count, X, feature, analyzer, length))

    def texts_in(rows: FeatureColumns) -> np.ndarray:
        return np.nan_to_num(rows.column(feature) - first, nan=-1).astype(np.intp)

    seen = np.unique(texts_in(X))
    n_texts = np.bincount(counts[seen].indices, minlength=len(keys))
    kept = np.flatnonzero(n_texts >= 2)
    kept = np.sort(kept[np.argsort(-n_texts[kept], kind="stable")[:max_ngrams]])
    idf = (1 + np.log(len(seen) / n_texts[kept])).astype(np.float32)
    vectors = counts[:, kept]
    vectors.data *= idf[vectors.indices]
    norms = np.sqrt(vectors.power(2) @ np.ones(len(kept)))
    vectors.data /= np.repeat(norms, np.diff(vectors.indptr))

    def part(weights: np.ndarray) -> Part:
        scores = TextScores(analyzer, length, keys[kept], idf, weights.astype(np.float32))
        return chain(Select(np.array([feature])), scores)

    return Block(len(kept), lambda rows: vectors[texts_in(rows)], part)


def _count(X: FeatureColumns, feature: int, analyzer: str, length: int) -> tuple[Any, ...]:
    """The column's first text, and its texts' n-grams. An empty last row stands for a blank."""
    block, row = X.places[feature]
    positions = X.blocks[block][row]
    first, last = int(positions[positions >= 0].min()), int(np.nanmax(positions))
    found = count_ngrams(X.texts[first : last + 1], analyzer, length)
    entries = found.frequencies, found.texts, found.starts
    return (
        first,
        found.keys,
        sparse.csc_matrix(entries, (last - first + 2, len(found.keys))).tocsr(),
    )
