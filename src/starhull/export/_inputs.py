"""What an export takes for each column, and the graph that refuses what `predict` would."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from starhull.graph import (
    LARGEST,
    Affine,
    Clip,
    Impute,
    Lookup,
    Mix,
    Part,
    PerColumn,
    Product,
    Select,
    Within,
    chain,
)
from starhull.tables import TIME, UNSEEN, ColumnEncoding, Feature, Marks, Schema

BLANK = UNSEEN - 1  # The code of a spelling that stands for a blank.


class Input(NamedTuple):
    """A column, and its `position` in the program's row. Only categories have `codes`."""

    name: str
    position: int
    meaning: str
    codes: dict[str, int] | None
    example: str

    @classmethod
    def of(cls, column: ColumnEncoding, position: int, marks: Sequence[str]) -> "Input":
        feature = column.first
        codes = _spellings(column) | dict.fromkeys(marks, BLANK) if column.vocabulary else None
        if feature.is_qualifier:
            return cls(f"{feature.name} (qualifier)", position, _meaning(feature), codes, "")
        return cls(feature.name, position, _meaning(feature), codes, next(iter(codes or [""])))


def _meaning(feature: Feature) -> str:
    if feature.is_qualifier:
        return "the <, > or word in the cell, and blank for a plain value"
    if feature.categories:
        return "a category"
    if feature.is_date:
        clock = f", on the clocks of {feature.zone}" if feature.zone else ""
        return f"a date, as days since 1970-01-01 with the time as a fraction{clock}"
    if feature.unit:
        return "a time, in seconds" if feature.unit == TIME else f"a number of {feature.unit}"
    if feature.is_exposure:
        return "an exposure, from 0 up and never blank"
    return "a fraction, such as 0.05 for 5%" if feature.sign == "%" else "a number"


def _spellings(column: ColumnEncoding) -> dict[str, int]:
    """Neither form can fold case or accents, so the usual spellings that `predict` matches are
    listed: yes for Yes, 1.0 for 1, and accents that are characters of their own."""
    codes = {text: code for code, text in enumerate(column.vocabulary)}
    for text, code in list(codes.items()):
        others = {text, text.lower(), text.upper(), text.title(), text.capitalize()}
        others |= {unicodedata.normalize("NFD", other) for other in others}
        if text[-1:].isdigit():
            others |= {f"{text}.0", text.removesuffix(".0")}
        codes |= {
            other: code for other in sorted(others - {text}) if column.codebook[other] == code
        }
    return codes


def without_marks(schema: Schema) -> Part:
    """Makes blank the numbers and dates that the fit was told stand for a blank."""
    marks = Marks(schema.missing, None)
    features = [column.first for column in schema._reader.columns]
    return _blanking([marks.days if f.is_date else marks.numbers * f.is_number for f in features])


def refusing(graph: Part, schema: Schema, n_outputs: int) -> Part:
    """The same graph, but with NaN in every output for a row that `predict` would refuse."""
    features = [column.first for column in schema._reader.columns]
    low, high = np.transpose([allowed_range(schema, feature) for feature in features])
    check_cells = chain(
        _blanking([list(map(float, feature.missing_codes or ())) for feature in features]),
        Impute(np.array([np.nan if feature.is_exposure else 0.0 for feature in features])),
        _zeros_if_within(low, high, n_outputs),
    )
    largest = np.full(len(schema.classes or [0]), LARGEST)
    check_prediction = chain(
        Select(np.arange(len(largest))), _zeros_if_within(-largest, largest, n_outputs)
    )
    return chain(
        Mix((graph, check_cells), np.ones(2)), Mix((chain(), check_prediction), np.ones(2))
    )


def allowed_range(schema: Schema, feature: Feature) -> tuple[float, float]:
    """Of a column's values or codes."""
    if feature.is_exposure or feature.is_ordered or feature.is_qualifier:
        return 0.0, LARGEST
    # A far larger number in a column of percentages is 5 where 0.05 was meant.
    limit = max(1.0, 2 * (feature.largest or 0.0)) if feature.sign == "%" else LARGEST
    blanks = {*map(float, feature.missing_codes or ()), *Marks(schema.missing, None).numbers}
    return -np.inf if -np.inf in blanks else -limit, np.inf if np.inf in blanks else limit


def _zeros_if_within(low: np.ndarray, high: np.ndarray, width: int) -> Part:
    """Gives `width` zeros, or as many NaN if any column is NaN or outside its range."""
    zeros, total = np.zeros(len(low)), Affine(np.ones((len(low), 1)), np.zeros(1))
    return chain(Within(low, high), Clip(zeros, zeros), total, Select(np.zeros(width, int)))


def _blanking(numbers_by_column: list[list[float]]) -> Part:
    """Each finite number is matched in single precision too, as a caller may have held it."""

    def for_column(numbers: list[float]) -> Part:
        with np.errstate(over="ignore"):
            keys = np.union1d(numbers, np.array(numbers, np.float32))
        keys = keys[np.isfinite(keys)]
        factors = np.append(np.full(len(keys), np.nan), 1.0)[:, None]
        return Product((chain(), Lookup(keys, False, factors))) if len(keys) else chain()

    parts = tuple(map(for_column, numbers_by_column))
    return PerColumn(parts) if any(numbers_by_column) else chain()
