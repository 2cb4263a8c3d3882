"""Readings of a column that are cut down for a constrained model, or for one that is printed."""

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells
from starhull.tables._column_reading import ColumnKinds, ColumnReading

_NO_THEN_YES = (["false", "true"], ["no", "yes"], ["n", "y"])


def restricted(reading: ColumnReading, cells: Cells, kinds: ColumnKinds) -> ColumnReading:
    if direction := kinds.direction(cells.name):
        return _monotone(reading, cells, "increasing" if direction > 0 else "decreasing")
    if reading.texts is None or kinds.reads_text:
        return reading
    if len(reading.features) == 1:
        return ColumnReading(f"free text, which {option('family')} cannot print")
    words = reading.words.replace(", also read as text", "")
    return reading._replace(words=words, features=reading.features[:1], texts=None)


def _monotone(reading: ColumnReading, cells: Cells, keyword: str) -> ColumnReading:
    """Only the column's own value stays: a date's weekday, for one, rises and falls."""
    if not reading.features:  # The model ignores the column, which keeps the constraint.
        return reading
    first = reading.features[0]
    names = [name.lower() for name in first.categories or ()]
    if first.is_text or (names and not (cells.values.is_ordered or names in _NO_THEN_YES)):
        raise InputError(
            f"{option(keyword)} needs a column with an order, but {cells.name!r} was read as "
            f"{reading.words}. Give it as numbers, dates, true and false, or the ordered "
            "categories of a data frame."
        )
    note = reading.note
    if parts := [feature.part for feature in reading.features[1:] if first.is_date]:
        note = f"As {cells.name!r} is {keyword}, its {' and '.join(map(str, parts))} went unused."
    return ColumnReading(f"{reading.words}; {keyword}", [first], reading.values, note)
