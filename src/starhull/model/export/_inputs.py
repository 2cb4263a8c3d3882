"""What an export takes for each column, and the graph that refuses what `predict` would."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from starhull.graph import (
    LARGEST,
    Function,
    Operations,
    Part,
    PerColumn,
    Product,
    Rescale,
    Select,
    Within,
    chain,
    identity,
    sum_of_columns,
)
from starhull.tables import (
    ANSWERS,
    TIME,
    UNSEEN,
    ColumnEncoding,
    FarCodes,
    Feature,
    Marks,
    Schema,
    in_both_precisions,
    without_numbers,
)

BLANK = UNSEEN - 1  # The code of a spelling that stands for a blank.
_REFUSED = BLANK - 1
_SMALL_NUMBERS = [f"{number}{end}" for number in range(-9, 100) for end in ("", ".0")]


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
        return cls(
            feature.name, position, _meaning(feature), codes, next(iter(column.vocabulary), "")
        )


def _meaning(feature: Feature) -> str:
    if feature.is_qualifier:
        return "the <, > or word in the cell, and blank for a plain value"
    if feature.categories:
        return "a category"
    if feature.is_boolean:
        return "1 for true, and 0 for false"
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
    if column.first.has_only_words and not column.first.is_entity:
        codes = dict.fromkeys(_SMALL_NUMBERS, _REFUSED) | codes
    for text in [*column.vocabulary, *ANSWERS]:
        if (code := column.codebook[text]) == UNSEEN:
            continue
        others = {text, text.lower(), text.upper(), text.title(), text.capitalize()}
        others |= {unicodedata.normalize("NFD", other) for other in others}
        if text[-1:].isdigit():
            others |= {f"{text}.0", text.removesuffix(".0")}
        codes |= {other: int(code) for other in sorted(others) if column.codebook[other] == code}
    return codes


def without_marks(schema: Schema) -> Part:
    """Makes blank the numbers and dates that the fit was told stand for a blank."""
    marks = Marks(schema.missing, None)
    features = [column.first for column in schema.reader.columns]
    return _blanking([marks.days if f.is_date else marks.numbers * f.is_number for f in features])


class Guarded(Part):
    """`graph`, with the checks that `predict` makes of a row and of its prediction."""

    graph: Part
    schema: Schema

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        x = ops.run(without_marks(self.schema), x)
        features = [column.first for column in self.schema.reader.columns]
        cells = ops.run(_blanking([feature.missing_codes or () for feature in features]), x)
        # Blanks pass every check as 0, except in an exposure.
        cells = ops.with_constants(
            "fill", cells, [np.nan if f.is_exposure else 0 for f in features]
        )
        far_codes = self.schema.reader.far_codes
        ranges = map(allowed_range, features, [far.limit for far in far_codes])
        for check in (Within(*np.transpose(list(ranges))), *_far_code_checks(far_codes)):
            ops.refuse_nan(ops.run(check, cells))
        if (booleans := cells[..., [feature.is_boolean for feature in features]]).size:
            ops.refuse_nan(ops.pairwise("at_most", booleans, ops.unary("floor", booleans)))
        # Some column other than a text must be filled.
        is_blank = ops.unary("is_missing", x[..., [not feature.is_text for feature in features]])
        n_blanks = sum_of_columns(is_blank, ops)
        ops.refuse_nan(ops.with_constants("at_most", n_blanks, is_blank.shape[-1] - 1))
        outputs = ops.run(self.graph, x)
        largest = np.full(len(self.schema.classes or [0]), LARGEST)
        ops.refuse_nan(ops.run(Within(-largest, largest), outputs[..., : len(largest)]))
        return outputs

    def output_width(self, width: int) -> int:
        return self.graph.output_width(width)


def _far_code_checks(far_codes: Sequence[FarCodes]) -> Iterator[Part]:
    """Each gives NaN if the least, or the greatest, of a row's far values is a code.

    A table for each column would make ONNX ten times slower.
    """
    for codes in {id(far.codes): far.codes for far in far_codes if len(far.codes)}.values():
        columns = np.flatnonzero([far.codes is codes for far in far_codes])
        bounds = np.transpose([(far_codes[j].low, far_codes[j].high) for j in columns.tolist()])
        far_values = Product((identity(), chain(Within(*bounds), Function("is_missing"))))
        for sign in (1.0, -1.0):
            signed = Rescale(np.full(len(columns), sign), np.zeros(len(columns)))
            least = chain(signed, Function("row_minimum"), Select(np.zeros(1, int)))
            yield chain(Select(columns), far_values, least, without_numbers(sign * codes))


def allowed_range(feature: Feature, limit: float) -> tuple[float, float]:
    """Of a column's values or codes, given the largest size that is no code for missing."""
    if feature.is_exposure or feature.is_ordered or feature.is_qualifier:
        return 0.0, limit
    if feature.is_boolean:
        return 0.0, 1.0
    if feature.sign == "%":
        # A larger number is 5 where 0.05 was meant. An export has no other way to be given 150%.
        limit = 2 * feature.largest if feature.largest > 1 else feature.largest_fraction
    return UNSEEN if feature.categories else -limit, limit


def _blanking(codes_by_column: Sequence[Sequence[str | float]]) -> Part:
    parts = (without_numbers(in_both_precisions(codes)) for codes in codes_by_column)
    return PerColumn(tuple(parts)) if any(codes_by_column) else identity()
