"""Reading a feature column as categories, as free text, or as both."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells
from starhull.tables._codebook import UNSEEN, Codebook, lookalikes
from starhull.tables._column_reading import ColumnKinds, ColumnReading, describe_missing
from starhull.tables._features import Feature
from starhull.tables._grammar import MISSING, read_number, read_sign
from starhull.tables._values import spread_sample

_MAX_CATEGORIES = 500_000
_MAX_COMPARED = 20_000
# A sentence that was entered twice is still one person's text. In many rows it is a stock phrase.
_MAX_WORDS_OF_NAME = 4
_MIN_ROWS_OF_SENTENCE = 10
_NUMBER_IN_TEXT = re.compile(
    r"(?!v(?:er|ersion)?\b|\(.*\]|\[.*\))(\D{0,16}?)"  # Not a version, or the bin (10,15].
    r"(?<![\w.,#])(?<!\w[-:/])[-+]?(\d(?:[\d.,' ]*\d)?+)(?:D[-+]\d\d)?+"  # Not E11.9, or.
    r"(?![:_]\d|[a-z]+\d|-[a-z])"  # Not 1.2rc1, or 1.2-beta.
    r"(?![^\d+(\[]{0,4}(?:[-\u2013~,;/x]|to) ?\W?\d)(.{0,40})",  # Not a range, or a list.
    re.IGNORECASE,
)
_FEW_NUMBERS = 20
_FEW_SURROUNDINGS = 12
_MANY_VERSIONS = 200
_PROBED_TEXTS = 500
_MIN_TEXTS = 30  # Fewer distinct cells are categories, however they are worded.
_MIN_WORDS = 20  # With fewer distinct words, the cells are codes that share a prefix.
_FEW_CATEGORIES = 100  # Up to here, texts that repeat are plain categories.
_RARE_ROWS = 10  # Below this many rows, a category's spelling says more than its own targets do.
_MIN_SHARE_RARE = 0.05  # The rows that must have such a category, for text to be worth reading.
TOKEN = re.compile(r"[^\s!-/:-@\[-`{-~]+")


def read_categories(cells: Cells, used: NDArray[np.bool_], kinds: ColumnKinds) -> ColumnReading:
    """Names may be both: categories where they repeat, and text where they are new."""
    levels, codes = cells.levels()
    codes = codes[used]
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    filled, distinct = int(counts.sum()), int(np.count_nonzero(counts))
    if all(levels[index].lower() in MISSING for index in np.flatnonzero(counts)):
        return ColumnReading("empty")
    if distinct == 1 and filled == len(codes):
        return ColumnReading("the same in every row")
    is_category, missing = cells.name in kinds.categorical, describe_missing(len(codes) - filled)
    if not (is_category or cells.name in kinds.text or cells.values.is_categorical):
        _refuse_measurements(cells, levels, counts)
    is_text = cells.name in kinds.text or (not is_category and _looks_like_text(levels, counts))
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


def _looks_like_text(levels: Sequence[str], counts: NDArray[np.intp]) -> bool:
    """Whether the distinct texts hold varied words, and enough rows have a rare text."""
    present = np.flatnonzero(counts)
    if len(present) <= min(_FEW_CATEGORIES, counts.sum() / 2):
        return False
    if (
        len(present) < _MIN_TEXTS
        or counts[counts < _RARE_ROWS].sum() < _MIN_SHARE_RARE * counts.sum()
    ):
        return False
    probed = (levels[index][:200] for index in spread_sample(present, _PROBED_TEXTS))
    words = [set(filter(_is_word, TOKEN.findall(text))) for text in probed]
    return 2 * sum(map(bool, words)) > len(words) and len(set().union(*words)) >= _MIN_WORDS


def _is_word(token: str) -> bool:
    """Letters with digits among them are a code, except in scripts that use no spaces."""
    if token.isascii():
        return len(token) >= 3 and token.isalpha()
    return any(unicodedata.category(character)[0] == "L" for character in token)


def text_positions(
    levels: Sequence[str], codes: NDArray[np.intp], texts: list[str]
) -> NDArray[np.float64]:
    """Appends the `levels` to `texts`, and returns each cell's position there; NaN if blank."""
    positions = np.where(codes < 0, np.nan, codes + len(texts))
    texts += levels
    return positions


def _refuse_measurements(cells: Cells, levels: Sequence[str], counts: NDArray[np.intp]) -> None:
    """Refuse many different amounts in a few kinds of text, such as 6.37* or $1.20M.

    As categories, or left out as an identifier, they would tell the model nothing.
    """
    present = np.flatnonzero(counts)
    probed = [levels[index] for index in spread_sample(present)]
    is_repeated = len(present) < min(counts.sum() / 2, _MANY_VERSIONS)
    surroundings: Counter[tuple[str, str]] = Counter()
    unread = {}
    for text in probed:
        match = _NUMBER_IN_TEXT.fullmatch(text)
        before, number, after = match.groups() if match else ("", "x", "")
        if number.count(".") < 3 and any(read_number(number, mark) is not None for mark in ".,"):
            surroundings[before, re.sub(r"[-+\d.,]", "", after)] += 1
            is_amount = re.search(r"[.,']\d|\d ?[*\u00b1\u2020]", text) or read_sign(text)
            # After a name, as in Firefox 96.0, a number that often repeats is a version.
            is_version = is_repeated and before.strip()[1:].isalpha() and not read_sign(text)
            if is_amount and not is_version and read_number(text, ".") is None:
                unread[number] = text
    n_alike = sum(count for _, count in surroundings.most_common(_FEW_SURROUNDINGS))
    n_few = max(np.clip(counts.sum() / 3, 4, _FEW_NUMBERS), 0.1 * len(probed))
    if n_alike >= 0.8 * len(probed) and len(unread) > n_few:
        cell = cells.first(np.isin(cells.texts(), [*unread.values()][:_FEW_NUMBERS]))
        raise InputError(
            f"{cell} seems to be a measurement, like most of that column, but is not a plain "
            "number. Write plain numbers, in one unit and with one decimal mark. Or pass "
            f"{option('categorical', cells.name)} if they are names, or "
            f"{option('drop', cells.name)}."
        )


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
