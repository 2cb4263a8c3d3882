"""The part that reads text."""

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
from starhull.graph._part import TEXTS, Indices, Matrix, Part, UnknownName, Vector
from starhull.graph._trees import NumpyQuota

_TEXTS_AT_ONCE, _STEPS_PER_CHARACTER = 4096, 5


class TextScores(Part):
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
            scores = [self._scores([texts[at] for at in block.tolist()]) for block in blocks]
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
        plain, scores = (
            normalized(texts, self.max_length),
            np.zeros((len(texts), self.weights.shape[1])),
        )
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
        return self.keys.searchsorted(np.arange((2**31 >> shift) + 1) << shift).astype(
            np.int32
        ), shift

    def scores_in_numpy(self, texts: list[str]) -> np.ndarray:
        found = count_ngrams(texts, self.analyzer, self.max_length)
        slots = np.searchsorted(self.keys, found.keys).clip(max=len(self.keys) - 1)
        sizes, is_known = np.diff(found.starts), self.keys[slots] == found.keys
        is_kept = np.repeat(is_known, sizes)
        slots, owners = np.repeat(slots[is_known], sizes[is_known]), found.texts[is_kept]
        values = found.frequencies[is_kept] * self.idf[slots]
        norms = np.sqrt(np.bincount(owners, values**2, len(texts)))
        sums = [np.bincount(owners, values * own[slots], len(texts)) for own in self.weights.T]
        return np.column_stack(sums) / np.where(norms > 0, norms, 1.0)[:, None]


@cache
def _frequencies(n_bits: int) -> np.ndarray:
    """For every count that a text of under 2**n_bits characters can have."""
    return 1 + np.log(np.arange(1, 4 << n_bits))


@cache
def _kernel() -> Any:
    from starhull.graph._text_kernel import score_texts

    return score_texts
