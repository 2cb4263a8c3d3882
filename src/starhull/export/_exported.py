"""What both forms need to know of a model: its inputs, its program and its outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.graph import (
    LARGEST,
    Opaque,
    Part,
    Program,
    TextScores,
    Within,
    chain,
    lower,
    probe_rows,
)
from starhull.tables import TIME, UNSEEN, ColumnEncoding, Schema

_MAX_PROBES, _MAX_PROBE_CELLS = 1000, 200_000


class Input(NamedTuple):
    """A column, and its `position` in the program's row. Only categories have `codes`."""

    name: str
    position: int
    meaning: str
    codes: dict[str, int] | None


@dataclass(frozen=True, eq=False)
class Exported:
    """`graph` takes the rows of the schema's reader, and has an output for each of `names`.

    `rule` is a class and the probability from which it is predicted. `predict` gives the columns
    that the model itself does for such rows.
    """

    schema: Schema
    graph: Part
    names: list[str]
    rule: tuple[int, float] | None
    predict: Callable[[np.ndarray], dict[str, np.ndarray]]

    @cached_property
    def program(self) -> Program:
        """It gives NaN where `predict` refuses a row."""
        columns = self.schema._reader.columns
        least = np.array([0.0 if column.first.is_exposure else -LARGEST for column in columns])
        checks = [Within(least, np.full(len(least), LARGEST))] if self.schema._exposure else []
        program = lower(chain(*checks, self.graph), len(columns))
        for part, _, _ in program.steps:
            if isinstance(part, Opaque):
                raise InputError(part.reason)
        owners = program.owners(np.arange(len(columns)))
        read = {owners[s.inputs[0]] for s in program.steps if isinstance(s.part, TextScores)}
        if names := [columns[position].first.name for position in sorted(read)]:
            remedy = " ".join(option("drop", name) for name in names)
            raise InputError(
                f"The model reads {listing(names)} as free text, which ONNX and C cannot split "
                f"into the same words. Fit again with {remedy}, or serve it with predict_one."
            )
        return program

    @cached_property
    def inputs(self) -> list[Input]:
        """Free text that no member reads is left out."""
        return [
            Input(column.first.name, position, _meaning(column), _codes(column))
            for position, column in enumerate(self.schema._reader.columns)
            if not column.first.is_text
        ]

    def probes(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Made-up rows as the reader would give them, and as each input takes them."""
        width = len(self.program.inputs)
        rows = probe_rows(self.program, max(20, min(_MAX_PROBES, _MAX_PROBE_CELLS // width)))
        rng, cells = np.random.default_rng(0), {}
        for position, column in enumerate(self.schema._reader.columns):
            values = rows[:, position]
            if column.first.is_text:
                values[:] = np.nan
                continue
            if column.first.is_exposure:
                values[:] = rng.random(len(rows)) * 2
            cells[column.first.name] = values
            if column.vocabulary:
                unseen = max(column.vocabulary, key=len) + " unseen"
                codes = rng.integers(UNSEEN, len(column.vocabulary), len(rows))
                texts = np.array([*column.vocabulary, unseen], object)[codes]
                cells[column.first.name] = np.where(np.isnan(values), "", texts)
                values[:] = np.where(np.isnan(values), np.nan, codes)
        return rows, cells


def _meaning(column: ColumnEncoding) -> str:
    feature = column.first
    if column.vocabulary:
        return "a category"
    if feature.is_date:
        clock = f", on the clocks of {feature.zone}" if feature.zone else ""
        return f"a date, as days since 1970-01-01 with the time as a fraction{clock}"
    if feature.unit:
        return "a time, in seconds" if feature.unit == TIME else f"a number of {feature.unit}"
    if feature.is_exposure:
        return "an exposure, from 0 up and never blank"
    return "a fraction, such as 0.05 for 5%" if feature.sign == "%" else "a number"


def _codes(column: ColumnEncoding) -> dict[str, int] | None:
    """With the spellings that programs give a number or a boolean, such as 1.0 and True."""
    if not column.vocabulary:
        return None
    codes = {text: code for code, text in enumerate(column.vocabulary)}
    for text, code in list(codes.items()):
        if text in ("true", "false", "True", "False") or text[-1:].isdigit():
            others = {
                text.lower(),
                text.title(),
                text.upper(),
                f"{text}.0",
                text.removesuffix(".0"),
            }
            codes |= {other: code for other in sorted(others) if column.codebook[other] == code}
    return codes
