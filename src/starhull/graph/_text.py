"""The part that reads text, and how texts travel beside a float matrix."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any

import numpy as np

from starhull._runtime import raise_if_late
from starhull.graph._ngrams import (
    ANALYZERS,
    code_points,
    count_ngrams,
    known_kinds,
    learn_kinds,
    normalized,
)
from starhull.graph._part import Indices, Matrix, Part, UnknownName, Vector
from starhull.graph._trees import NumpyQuota

_TEXTS_AT_ONCE = 4096
_STEPS_PER_CHARACTER = 5  # What a character costs of the `NumpyQuota`.

# Rows hold floats, so a text is given by its position. These are the texts of the present rows.
TEXTS: ContextVar[Sequence[str]] = ContextVar("texts", default=())


@contextmanager
def reading_texts(texts: Sequence[str]) -> Iterator[None]:
    token = TEXTS.set(texts)
    try:
        yield
    finally:
        TEXTS.reset(token)


class RowsWithTexts(np.ndarray):
    """A float matrix, some of whose columns hold positions in `texts`."""

    texts: Sequence[str] = ()

    def __array_finalize__(self, source: Any) -> None:
        self.texts = getattr(source, "texts", ())


def with_texts(rows: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    if not texts:
        return rows
    view = rows.view(RowsWithTexts)
    view.texts = texts
    return view


def texts_of(X: Any) -> Sequence[str]:
    """The type is asked, since a frame would offer a column of that name."""
    return X.texts if hasattr(type(X), "texts") else ()


class TextScores(Part, tag="text_scores"):
    """A linear function of the TF-IDF vector of a text, of which the row holds the position.

    The vector has an entry for each n-gram in `keys`: its frequency times its `idf`. It is scaled
    to length 1, and multiplied by `weights`. A blank gives zeros.
    """

    analyzer: str
    max_length: int
    keys: Indices
    idf: Vector
    weights: Matrix

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        texts, positions = TEXTS.get(), rows[:, 0]
        is_filled = (positions >= 0) & (positions < len(texts))
        distinct, which = np.unique(positions[is_filled].astype(np.intp), return_inverse=True)
        output = np.zeros((len(rows), self.weights.shape[1]))
        if len(distinct):
            blocks = np.array_split(distinct, 1 + len(distinct) // _TEXTS_AT_ONCE)
            scores = [self._scores([texts[i] for i in block.tolist()]) for block in blocks]
            output[is_filled] = np.vstack(scores)[which]
        return output

    def warm_up(self) -> None:
        self.scores_in_kernel(["".join(map(chr, range(256)))])

    def output_width(self, width: int) -> int:
        if self.analyzer not in ANALYZERS:
            raise UnknownName(f"the unknown kind of n-gram {self.analyzer!r}")
        self.require(width == 1 and 0 < len(self.keys) == len(self.idf) == len(self.weights))
        self.require(self.max_length > 0 and self.weights.size and (self.idf > 0).all())
        self.require((self.keys[1:] > self.keys[:-1]).all(), "the keys do not ascend")
        return self.weights.shape[1]

    def _scores(self, texts: list[str]) -> np.ndarray:
        raise_if_late()
        n_characters = sum(min(len(text), self.max_length) for text in texts)
        if NumpyQuota.covers(_STEPS_PER_CHARACTER * (n_characters + 500)):
            return self.scores_in_numpy(texts)
        return self.scores_in_kernel(texts)

    def scores_in_kernel(self, texts: list[str]) -> np.ndarray:
        plain = normalized(texts, self.max_length)
        scores = np.zeros((len(texts), self.weights.shape[1]))
        codes, lengths = code_points(plain), [len(text) for text in plain]
        reading = known_kinds(self.analyzer), self.analyzer.startswith("words")
        arrays = (*reading, *self._directory, self.keys, self.idf, self.weights)
        frequencies = _frequencies(max(lengths, default=0).bit_length())
        while not _kernel()(codes, np.array(lengths, np.int64), *arrays, frequencies, scores):
            learn_kinds(codes, self.analyzer)
        return scores

    @cached_property
    def _directory(self) -> tuple[np.ndarray, int]:
        """Keys are hashes, so their high bits say nearly where they are."""
        shift = 31 - len(self.keys).bit_length()
        starts = self.keys.searchsorted(np.arange((2**31 >> shift) + 1) << shift)
        return starts.astype(np.int32), shift

    def scores_in_numpy(self, texts: list[str]) -> np.ndarray:
        ngrams = count_ngrams(texts, self.analyzer, self.max_length)
        slots = np.searchsorted(self.keys, ngrams.keys).clip(max=len(self.keys) - 1)
        sizes, is_known = np.diff(ngrams.starts), self.keys[slots] == ngrams.keys
        is_kept = np.repeat(is_known, sizes)
        slots, owners = np.repeat(slots[is_known], sizes[is_known]), ngrams.texts[is_kept]
        values = ngrams.frequencies[is_kept] * self.idf[slots]
        norms = np.sqrt(np.bincount(owners, values**2, len(texts)))
        sums = [np.bincount(owners, values * w[slots], len(texts)) for w in self.weights.T]
        return np.column_stack(sums) / np.where(norms > 0, norms, 1.0)[:, None]


@cache
def _frequencies(n_bits: int) -> np.ndarray:
    """For every count that a text of under 2**n_bits characters can have."""
    return 1 + np.log(np.arange(1, 4 << n_bits))


@cache
def _kernel() -> Any:
    from starhull.graph._text_kernel import score_texts

    return score_texts
