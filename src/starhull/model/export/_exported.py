"""What both forms need to know of a model: its inputs, its program and its outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.graph import Opaque, Part, Program, TextScores, apply_part, lower, probe_rows
from starhull.model.export._inputs import Guarded, Input, allowed_range, without_marks
from starhull.tables import UNSEEN, Schema

_MAX_PROBES = 1000
_MAX_PROBE_CELLS = 200_000  # So that the check of a wide model stays quick.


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
        columns = self.schema.reader.columns
        program = lower(Guarded(self.graph, self.schema), len(columns))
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
            Input.of(column, position, self.schema.missing)
            for position, column in enumerate(self.schema.reader.columns)
            if not column.first.is_text
        ]

    def probes(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Made-up rows as the reader would give them, and as each input takes them."""
        width = len(self.program.inputs)
        rows = probe_rows(self.program, max(20, min(_MAX_PROBES, _MAX_PROBE_CELLS // width)))
        columns = self.schema.reader.columns
        rng, cells = np.random.default_rng(0), {}
        rows[:, [column.first.is_text for column in columns]] = np.nan
        for name, position, *_ in self.inputs:
            column, values = columns[position], rows[:, position]
            low, high = allowed_range(column.first, self.schema.reader.far_codes[position].limit)
            if column.first.is_exposure:
                values[:] = rng.random(len(rows)) * 2
            if column.first.is_boolean:
                values.round(out=values)
            cells[name] = values.clip(low, high, out=values).copy()
            if column.vocabulary:
                unseen = max(column.vocabulary, key=len) + " unseen"
                codes = rng.integers(int(max(UNSEEN, low)), len(column.vocabulary), len(rows))
                texts = np.array([*column.vocabulary, unseen], object)[codes]
                cells[name] = np.where(np.isnan(values), "", texts)
                values[:] = np.where(np.isnan(values), np.nan, codes)
        return apply_part(without_marks(self.schema), rows), cells
