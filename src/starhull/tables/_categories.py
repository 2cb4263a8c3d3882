"""Reading a feature column as categories, as free text, or as both."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells
from starhull.tables._codebook import UNSEEN, Codebook, is_finite_number, lookalikes, trimmed
from starhull.tables._features import ColumnReading, Feature, describe_missing
from starhull.tables._grammar import MISSING, read_number, read_sign
from starhull.tables._roles import ColumnKinds
from starhull.tables._values import Mask, spread_sample, text_of

IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|row[\W_]?(names?|number)?|#|column 1|unnamed: 0|\.\.\.1"
    r"|__index_level_0__)|.*[a-z]I[dD]"
)
CODE_NAME = re.compile(
    rf"{IDENTIFIER_NAME.pattern}|(?i:(.*[\W_])?(zip|(zip|post)?code|fips|sku|key))|.*[a-z]Code"
)
_MAX_CATEGORIES = 500_000
_MAX_COMPARED = 20_000  # The categories among which other spellings are sought, which is slow.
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
_FEW_NUMBERS = 20  # More different amounts than this are measurements.
_FEW_SURROUNDINGS = 12  # The kinds of text around them, such as units and footnote marks.
_FEW_LABELS = 20  # More texts than this, if they hold digits, are ids.
_MANY_VERSIONS = 200  # With more distinct cells, repeated numbers are not versions.
_PROBED_TEXTS = 500  # Enough to show whether the cells hold varied words.
_MIN_TEXTS = 30  # Fewer distinct cells are categories, however they are worded.
_MIN_WORDS = 20  # With fewer distinct words, the cells are codes that share a prefix.
_FEW_CATEGORIES = 100  # Up to here, texts that repeat are plain categories.
_RARE_ROWS = 10  # Below this many rows, a category's spelling says more than its own targets do.
_MIN_SHARE_RARE = 0.05  # The rows that must have such a category, for text to be worth reading.
TOKEN = re.compile(r"[^\s!-/:-@\[-`{-~]+")


def read_categories(cells: Cells, is_fitted: Mask, kinds: ColumnKinds) -> ColumnReading:
    """Names may be both: categories where they repeat, and text where they are new.

    Every cell helps to tell which. Only the fitted ones give categories.
    """
    name, (levels, codes) = cells.name, cells.levels()
    if (is_monotone := bool(kinds.direction(name))) and cells.type.is_ordered:
        return _read_ordered(cells)
    all_counts, n_filled = np.bincount(codes + 1)[1:], int(np.count_nonzero(codes >= 0))
    with_blanks = np.bincount(codes[is_fitted] + 1, minlength=len(levels) + 1)
    counts, n_distinct = with_blanks[1:], int(np.count_nonzero(with_blanks[1:]))
    if all(levels[index].lower() in MISSING for index in np.flatnonzero(counts)):
        return ColumnReading("empty")
    if np.count_nonzero(with_blanks) == 1:
        return ColumnReading("the same in every row")
    is_category, missing = name in kinds.categorical, describe_missing(with_blanks[0])
    if not (is_category or name in kinds.text or cells.values.is_categorical):
        _refuse_measurements(cells, levels, n_filled)
    is_text = name in kinds.text or (not is_category and _looks_like_text(levels, all_counts))
    is_unique = n_filled >= 10 and len(levels) > 0.9 * n_filled and not is_category
    if is_unique and not is_text:
        return ColumnReading(f"an identifier: {len(levels):,} values in {n_filled:,} cells")
    # A monotone column's levels are a scale, in which a rare one still has its place.
    keeps_all = kinds.keep_rows or is_monotone
    text = [Feature(name, part="text")] if is_text and (kinds.reads_text or is_monotone) else []
    if is_unique or not len(named := _named_levels(levels, counts, is_text, keeps_all)):
        if text:
            return ColumnReading(f"free text{missing}", text)
        unprintable = f"free text, which {option('family')} cannot print"
        return ColumnReading(unprintable if is_text else "no value occurs twice")
    vocabulary = [levels[index] for index in named.tolist()]
    kind = "ordered " * cells.values.is_ordered + ("categories" if n_distinct > 1 else "category")
    words = f"{n_distinct:,} {kind}"
    if len(named) < n_distinct:
        words += f", of which {n_distinct - len(named):,} too rare to be named"
    words += ", also read as text" * bool(text) + missing
    recode = np.full(len(levels) + 1, np.nan)
    recode[named] = np.arange(len(named))
    # A lone "rye" is read as it will be when predicting: as "Rye", if only that fits.
    codebook = Codebook(vocabulary[:_MAX_COMPARED])
    for index in np.flatnonzero(np.isnan(recode[:-1]) & (counts > 0))[:_MAX_COMPARED].tolist():
        recode[index] = np.nan if (code := codebook[levels[index]]) == UNSEEN else code
    unnamed_share = float(counts[np.isnan(recode[:-1])].sum() / with_blanks.sum()) or None
    note = None
    if not is_text and (pair := next(lookalikes(vocabulary[:_MAX_COMPARED]), None)):
        note = f"In {name!r}, {pair[0]!r} and {pair[1]!r} count as two categories."
    are_words = not is_text and _has_only_words(cells)
    feature = Feature(name, vocabulary, has_only_words=are_words, unnamed_share=unnamed_share)
    return ColumnReading(words, [feature, *text], recode[codes], note)


def _read_ordered(cells: Cells) -> ColumnReading:
    """Every level keeps its place, however few rows have it."""
    present, codes = cells.levels()
    declared = [trimmed(text_of(level)) for level in cells.values.levels]
    places = {level: place for place, level in enumerate(dict.fromkeys(filter(None, declared)))}
    if np.ptp(codes) == 0:
        return ColumnReading("the same in every row" if present else "empty")
    words = f"{len(places):,} ordered categories{describe_missing(int((codes < 0).sum()))}"
    feature = Feature(
        cells.name, list(places), is_ordered=True, has_only_words=_has_only_words(cells)
    )
    return ColumnReading(words, [feature], np.array([*map(places.get, present), np.nan])[codes])


def _has_only_words(cells: Cells) -> bool:
    """Ids do not count, since the next one may have no letter."""
    levels, _ = cells.levels()
    are_codes = len(levels) > _FEW_LABELS and re.search(r"\d", "".join(levels))
    is_id = are_codes or CODE_NAME.fullmatch(cells.name)
    return not is_id and not any(map(is_finite_number, levels))


def _looks_like_text(levels: Sequence[str], counts: NDArray[np.intp]) -> bool:
    """Whether the distinct texts hold varied words, and enough rows have a rare text."""
    if len(levels) < _MIN_TEXTS or len(levels) <= min(_FEW_CATEGORIES, counts.sum() / 2):
        return False
    if counts[counts < _RARE_ROWS].sum() < _MIN_SHARE_RARE * counts.sum():
        return False
    probed = (text[:200] for text in spread_sample(levels, _PROBED_TEXTS))
    words = [set(filter(_is_word, TOKEN.findall(text))) for text in probed]
    return 2 * sum(map(bool, words)) > len(words) and len(set().union(*words)) >= _MIN_WORDS


def _is_word(token: str) -> bool:
    """Letters with digits among them are a code, except in scripts that use no spaces."""
    if token.isascii():
        return len(token) >= 3 and token.isalpha()
    return any(unicodedata.category(character)[0] == "L" for character in token)


def _refuse_measurements(cells: Cells, levels: Sequence[str], n_filled: int) -> None:
    """Refuse many different amounts in a few kinds of text, such as 6.37* or $1.20M.

    As categories, or left out as an identifier, they would tell the model nothing.
    """
    probed = spread_sample(levels)
    is_repeated = len(levels) < min(n_filled / 2, _MANY_VERSIONS)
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
    n_few = max(np.clip(n_filled / 3, 4, _FEW_NUMBERS), 0.1 * len(probed))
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
