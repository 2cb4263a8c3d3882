"""Reading a feature column as categories, as free text, or as both."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull.tables._cells import Cells
from starhull.tables._column_reading import ColumnKinds, ColumnReading, describe_missing
from starhull.tables._features import UNSEEN, Codebook, Feature
from starhull.tables._free_text import looks_like_text
from starhull.tables._grammar import MISSING

_MAX_CATEGORIES = 500_000
_MAX_COMPARED = 20_000
# A sentence that was entered twice is still one person's text. In many rows it is a stock phrase.
_MAX_WORDS_OF_NAME = 4
_MIN_ROWS_OF_SENTENCE = 10


def read_categories(cells: Cells, used: NDArray[np.bool_], kinds: ColumnKinds) -> ColumnReading:
    """Names may be both: categories where they repeat, and text where they are new."""
    levels, codes = cells.levels()
    codes = codes[used]
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    filled, distinct = int(counts.sum()), int(np.count_nonzero(counts))
    if all(levels[at].lower() in MISSING for at in np.flatnonzero(counts)):
        return ColumnReading("empty")
    if distinct == 1 and filled == len(codes):
        return ColumnReading("the same in every row")
    is_category, missing = cells.name in kinds.categorical, describe_missing(len(codes) - filled)
    is_text = cells.name in kinds.text or (not is_category and looks_like_text(levels, counts))
    text_feature = Feature(cells.name, part="text")
    if filled >= 10 and distinct > 0.9 * filled and not is_category:
        if not is_text:
            return ColumnReading(f"an identifier: {distinct:,} values in {filled:,} cells")
        return ColumnReading(f"free text{missing}", [text_feature], texts=(levels, codes))
    # A monotone column's levels are a scale, in which a rare one still has its place.
    keeps_all = kinds.keep_rows or bool(kinds.direction(cells.name))
    named = _named_levels(levels, counts, is_text, keeps_all)
    if not len(named):
        if is_text:
            return ColumnReading(f"free text{missing}", [text_feature], texts=(levels, codes))
        return ColumnReading("no value occurs twice")
    vocabulary = [levels[index] for index in named.tolist()]
    words = f"{distinct:,} categories" if distinct > 1 else "1 category"
    words = words.replace(" ", " ordered ") if cells.values.is_ordered else words
    if len(named) < distinct:
        words += f", of which {distinct - len(named):,} too rare to be named"
    recode = np.full(len(levels) + 1, np.nan)
    recode[named] = np.arange(len(named))
    # A lone "rye" is read as it will be when predicting: as "Rye", if only that fits.
    codebook = Codebook(vocabulary[:_MAX_COMPARED])
    for index in np.flatnonzero(np.isnan(recode[:-1]) & (counts > 0))[:_MAX_COMPARED].tolist():
        recode[index] = np.nan if (code := codebook[levels[index]]) == UNSEEN else code
    unnamed_share = float(counts[np.isnan(recode[:-1])].sum() / len(codes))
    features = [Feature(cells.name, vocabulary, unnamed_share=unnamed_share or None)]
    if is_text:
        words += f", also read as text{missing}"
        return ColumnReading(words, [*features, text_feature], recode[codes], texts=(levels, codes))
    note = None
    if pair := next(lookalikes(vocabulary[:_MAX_COMPARED]), None):
        note = f"In {cells.name!r}, {pair[0]!r} and {pair[1]!r} count as two categories."
    return ColumnReading(words + missing, features, recode[codes], note)


def _named_levels(
    levels: Sequence[str], counts: NDArray[np.intp], is_text: bool, keeps_all: bool
) -> NDArray[np.intp]:
    """The levels that the model file may spell out. The others are read as new ones will be."""
    is_named = counts >= (1 if keeps_all else 2)
    if is_text and not keeps_all:
        for index in np.flatnonzero(is_named & (counts < _MIN_ROWS_OF_SENTENCE)).tolist():
            is_named[index] = levels[index].count(" ") < _MAX_WORDS_OF_NAME
    named = np.flatnonzero(is_named)
    return np.sort(named[np.argsort(-counts[named], kind="stable")[:_MAX_CATEGORIES]])


def lookalikes(labels: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield pairs of labels that may be one label typed in two ways."""
    first: dict[str, Any] = {}
    for label in labels:
        plain = re.sub(r"\s|\.$", "", unicodedata.normalize("NFKC", str(label)).casefold())
        if first.setdefault(plain, label) != label:
            yield first[plain], label
