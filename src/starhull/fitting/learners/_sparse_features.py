"""Sparse blocks of a table: indicators of all categories, and TF-IDF vectors of its texts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from starhull.fitting.learners._base import TableSize
from starhull.fitting.learners._feature_matrix import Block, indicator_block
from starhull.fitting.learners._target_statistics import smoothing
from starhull.graph import Part, Select, TextScores, chain, count_ngrams
from starhull.tables import FeatureColumns

MAX_TEXT_LENGTH = 10_000
_MAX_WEIGHTS = 200_000  # Of one column's n-grams, over all scores.
# Character n-grams help with names and titles. In sentences they cost much, and add noise.
_MAX_MEAN_LENGTH = 60
_MAX_CHARACTERS = 3_000_000  # In a whole column that gets character n-grams.
_CHARACTERS_READ = 200  # Of each of its texts.
# An n-gram is penalised like a category that is smoothed by this many rows, and none less than 1.
_SMOOTHING_OF_TEXT = 1.5


def sparse_blocks(
    X: FeatureColumns, targets: np.ndarray, weights: np.ndarray, n_scores: int, max_length: int
) -> list[Block]:
    """`targets` only set the scale of each column's indicators, and so their penalty."""
    blocks = [_indicators(X, j, targets, weights) for j in np.flatnonzero(X.n_categories).tolist()]
    for feature in np.flatnonzero(X.is_text).tolist():
        blocks += _ngrams(X, feature, max_length, _MAX_WEIGHTS // n_scores)
    return [block for block in blocks if len(block.signs)]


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
    return indicator_block(feature, recode, scale, np.float32)  # It halves the model file.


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

    texts = np.unique(texts_in(X))
    n_texts = np.bincount(counts[texts].indices, minlength=len(keys))
    ngrams = np.flatnonzero(n_texts >= 2)
    ngrams = np.sort(ngrams[np.argsort(-n_texts[ngrams], kind="stable")[:max_ngrams]])
    idf = (1 + np.log(len(texts) / n_texts[ngrams])).astype(np.float32)
    vectors = counts[:, ngrams]
    vectors.data *= idf[vectors.indices]
    norms = np.sqrt(vectors.power(2) @ np.ones(len(ngrams)))
    vectors.data /= np.repeat(norms, np.diff(vectors.indptr))

    def scores(weights: np.ndarray) -> Part:
        part = TextScores(analyzer, length, keys[ngrams], idf, weights.astype(np.float32))
        return chain(Select(np.array([feature])), part)

    return Block(lambda rows: vectors[texts_in(rows)], scores, np.zeros(len(ngrams)))


def _count(X: FeatureColumns, feature: int, analyzer: str, length: int) -> tuple[Any, ...]:
    """The column's first text, and its texts' n-grams. An empty last row stands for a blank."""
    block, row = X.places[feature]
    positions = X.blocks[block][row]
    first, last = int(positions[positions >= 0].min()), int(np.nanmax(positions))
    counted = count_ngrams(X.texts[first : last + 1], analyzer, length)
    entries = counted.frequencies, counted.texts, counted.starts
    counts = sparse.csc_matrix(entries, (last - first + 2, len(counted.keys)))
    return first, counted.keys, counts.tocsr()
