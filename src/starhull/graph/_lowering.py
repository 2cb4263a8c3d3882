"""From a graph of parts to a program of primitives, which is simplified on the way."""

from dataclasses import replace
from typing import Any

import numpy as np

from starhull.graph._encodings import Spline
from starhull.graph._numeric import Affine, sum_of_columns
from starhull.graph._part import Operations, Part, positions_by_key
from starhull.graph._primitives import Elementwise, Gather
from starhull.graph._program import Program, Step
from starhull.graph._text import TextScores

_Product = tuple[np.ndarray, np.ndarray, Any]
# The constants that leave every value as it is.
_NEUTRAL = {
    "add": 0.0,
    "multiply": 1.0,
    "divide": 1.0,
    "maximum": -np.inf,
    "minimum": np.inf,
    "at_least": -np.inf,
    "at_most": np.inf,
}


@np.errstate(all="ignore")
def lower(part: Part, width: int) -> Program:
    """The same function, up to rounding, of rows of `width` float64 columns with NaN for blanks.

    Where the part would refuse a row, the program gives NaN.
    """
    recorder, inputs = _Recorder(width), np.arange(width)
    outputs = recorder.run(part, inputs)
    if recorder.checks:
        total = sum_of_columns(np.concatenate(recorder.checks), recorder)
        outputs = recorder.pairwise("add", outputs, total.repeat(len(outputs)))
    return Program(inputs, tuple(recorder.steps), outputs, len(recorder.step_of)).pruned()


class _Recorder(Operations):
    """Each operation takes slots, adds its steps, and returns the slots of its result."""

    def __init__(self, width: int) -> None:
        self.steps: list[Step] = []
        self.step_of = [-1] * width  # For each slot.
        self.checks: list[np.ndarray] = []  # Slots that hold 0, or NaN for a refused row.
        self._constants: dict[int, float] = {}

    def run(self, part: Part, x: np.ndarray) -> np.ndarray:
        return self._affine(part, x) if isinstance(part, Affine) else part.compute(x, self)

    def primitive(self, part: Part, x: np.ndarray) -> np.ndarray:
        """If all that it reads is constant, its result is recorded in its place."""
        if len(x) and all(slot in self._constants for slot in x):
            return self._constant(part(np.array([[self._constants[slot] for slot in x]]))[0])
        outputs = len(self.step_of) + np.arange(part.output_width(len(x)))
        self.step_of += [len(self.steps)] * len(outputs)
        self.steps.append(Step(part, x, outputs))
        return outputs

    def unary(self, operation: str, x: np.ndarray) -> np.ndarray:
        return self.primitive(Elementwise(operation, np.empty(0)), x) if len(x) else x

    def pairwise(self, operation: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self.unary(operation, np.concatenate([left, right]))

    def with_constants(self, operation: str, x: np.ndarray, constants: Any) -> np.ndarray:
        constants = np.broadcast_to(np.asarray(constants, np.float64), x.shape)
        if (constants == _NEUTRAL.get(operation, np.nan)).all():
            return x
        return self.primitive(Elementwise(operation, constants), x)

    def refuse_nan(self, x: np.ndarray, reason: str) -> None:
        self.checks.append(x)

    def _constant(self, values: np.ndarray) -> np.ndarray:
        slots = self.primitive(Affine(np.empty((0, len(values))), values), np.arange(0))
        self._constants.update(zip(slots.tolist(), values.tolist(), strict=True))
        return slots

    def _affine(self, affine: Affine, slots: np.ndarray) -> np.ndarray:
        """The weights move into the steps before it, wherever that leaves less work."""
        n_outputs = len(affine.bias)
        if len(slots) == 1 and n_outputs <= 2:  # A link, which explanations can then cross.
            scaled = self.with_constants("multiply", slots.repeat(n_outputs), affine.weights[0])
            return self.with_constants("add", scaled, affine.bias)
        slots, weights, bias = self._absorb_all(slots, affine.weights, affine.bias)
        return self.primitive(Affine(weights, bias), slots) if len(slots) else self._constant(bias)

    def _absorb_all(self, slots: np.ndarray, weights: np.ndarray, bias: Any) -> _Product:
        """Other slots, weights and a bias that give the same product."""
        if not len(slots):
            return slots, weights, bias
        by_step = positions_by_key(np.array([self.step_of[slot] for slot in slots]))
        products = (self._absorb(slots[group], weights[group]) for group in by_step)
        sources, rows, biases = zip(*products, strict=True)
        return np.concatenate(sources), np.vstack(rows), bias + sum(biases)

    def _absorb(self, slots: np.ndarray, weights: np.ndarray) -> _Product:
        """The same, for slots that one step made."""
        if self.step_of[slots[0]] < 0:
            return slots, weights, 0.0
        part, inputs, outputs = self.steps[self.step_of[slots[0]]]
        columns, n_outputs = slots - outputs[0], weights.shape[1]
        if isinstance(part, Affine):
            if len(inputs) * n_outputs <= len(slots) * (len(inputs) + n_outputs):
                merged = part.weights[:, columns] @ weights, part.bias[columns] @ weights
                return self._absorb_all(inputs, *merged)
        elif isinstance(part, Elementwise) and len(part.constants):
            # A centre is not absorbed: beside a large one, the product would lose its digits.
            if part.operation in ("multiply", "divide"):
                factors = part(np.ones((1, len(inputs))))[0, columns]
                return self._absorb_all(inputs[columns], factors[:, None] * weights, 0.0)
        elif len(slots) > n_outputs and (narrowed := _times(part, columns, weights)):
            return self.primitive(narrowed, inputs), np.eye(n_outputs), 0.0
        return slots, weights, 0.0


def _times(part: Part, columns: np.ndarray, weights: np.ndarray) -> Part | None:
    """The part that gives these columns of its output times the weights, if it is a table."""
    fields = {Gather: ["table"], Spline: ["coefficients", "missing"], TextScores: ["weights"]}
    if type(part) not in fields:
        return None
    tables = {name: getattr(part, name)[..., columns] @ weights for name in fields[type(part)]}
    return replace(part, **tables)
