"""Readings of a column that are cut down for a constrained model, or for one that is printed."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells
from starhull.tables._codebook import answer_of, trimmed
from starhull.tables._column_reading import ColumnKinds, ColumnReading, describe_missing
from starhull.tables._features import Feature, code_feature
from starhull.tables._values import text_of


def read_ordered(cells: Cells, used: NDArray[np.bool_]) -> ColumnReading:
    """Every level keeps its place, however few rows have it."""
    present, codes = cells.levels()
    declared = [trimmed(text_of(level)) for level in cells.values.levels]
    places = {level: place for place, level in enumerate(dict.fromkeys(filter(None, declared)))}
    values = np.array([*map(places.__getitem__, present), np.nan])[codes[used]]
    if len(np.unique(values)) < 2:
        return ColumnReading("empty" if np.isnan(values[0]) else "the same in every row")
    words = f"{len(places):,} ordered categories{describe_missing(int(np.isnan(values).sum()))}"
    return ColumnReading(words, [Feature(cells.name, list(places), is_ordered=True)], values)


def restricted(reading: ColumnReading, cells: Cells, kinds: ColumnKinds) -> ColumnReading:
    if direction := kinds.direction(cells.name):
        return _monotone(reading, cells, "increasing" if direction > 0 else "decreasing")
    if not kinds.takes_blanks and reading.values is not None and reading.features[0].is_number:
        return _without_new_blanks(reading, reading.values)
    if reading.texts is None or kinds.reads_text:
        return reading
    if len(reading.features) == 1:
        return ColumnReading(f"free text, which {option('family')} cannot print")
    words = reading.words.replace(", also read as text", "")
    return reading._replace(words=words, features=reading.features[:1], texts=None)


def _without_new_blanks(reading: ColumnReading, values: NDArray[np.float64]) -> ColumnReading:
    """A column with no blank cell gives none: a code or a word is the median, and a category."""
    first, *others = reading.features
    if first.missing_codes and (which_code := code_feature(first)) not in others:
        others, values = [which_code, *others], np.column_stack([values])
        values = np.insert(values, 1, np.isnan(values[:, 0]), axis=1)
    if not others or ((is_blank := np.isnan(values[:, 0])) & ~values[:, 1:].any(axis=1)).any():
        return reading
    median = float(np.median(values[~is_blank, 0]))
    features = [replace(first, median=median), *others]
    return reading._replace(features=features, values=np.where(np.isnan(values), median, values))


def _monotone(reading: ColumnReading, cells: Cells, keyword: str) -> ColumnReading:
    """Only the column's own value stays: a date's weekday, for one, rises and falls."""
    if not reading.features:  # The model ignores the column, which keeps the constraint.
        return reading
    first = reading.features[0]
    answers = list(map(answer_of, first.categories or ()))
    if first.is_text or (answers and not (first.is_ordered or answers == [0, 1])):
        raise InputError(
            f"{option(keyword)} needs a column with an order, but {cells.name!r} was read as "
            f"{reading.words}. Give it as numbers, dates, true and false, or the ordered "
            "categories of a data frame."
        )
    note = reading.note
    if parts := [feature.part for feature in reading.features[1:] if feature.is_date]:
        note = f"As {cells.name!r} is {keyword}, its {' and '.join(map(str, parts))} went unused."
        note = f"{reading.note} {note}" if reading.note else note
    values = None if reading.values is None else np.column_stack([reading.values])[:, 0]
    return ColumnReading(f"{reading.words}; {keyword}", [first], values, note)
