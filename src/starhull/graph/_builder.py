"""Collects the steps of a program, and simplifies them on the way."""

from dataclasses import replace
from typing import Any

import numpy as np

from starhull.graph._encodings import Spline
from starhull.graph._numeric import Affine
from starhull.graph._part import Part
from starhull.graph._primitives import Elementwise, Gather
from starhull.graph._program import Program, Step
from starhull.graph._text import TextScores

_Product = tuple[np.ndarray, np.ndarray, Any]
_NO_SLOTS = np.empty(0, np.intp)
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


class Builder:
    """Each method takes slots, and returns the slots of its result.

    Attributes
    ----------
    checks : list of ndarray
        Slots that hold 0, or NaN for a row that the model refuses.
    """

    def __init__(self, width: int) -> None:
        self.inputs = np.arange(width)
        self.checks: list[np.ndarray] = []
        self._steps: list[Step] = []
        self._step_of = [-1] * width
        self._constants: dict[int, float] = {}

    def finish(self, outputs: np.ndarray) -> Program:
        if self.checks:
            checks = np.concatenate(self.checks)
            total = self.apply(Affine(np.ones((len(checks), 1)), np.zeros(1)), checks)
            outputs = self.pairwise("add", outputs, total.repeat(len(outputs)))
        return Program(self.inputs, tuple(self._steps), outputs, len(self._step_of)).pruned()

    def apply(self, part: Part, slots: np.ndarray) -> np.ndarray:
        """Adds a primitive, or its result if all that it reads is constant."""
        if len(slots) and all(slot in self._constants for slot in slots):
            with np.errstate(all="ignore"):
                return self.constant(part(np.array([[self._constants[s] for s in slots]]))[0])
        outputs = len(self._step_of) + np.arange(part.output_width(len(slots)))
        self._step_of += [len(self._steps)] * len(outputs)
        self._steps.append(Step(part, slots, outputs))
        return outputs

    def constant(self, values: np.ndarray) -> np.ndarray:
        slots = self.apply(Affine(np.empty((0, len(values))), values), _NO_SLOTS)
        self._constants.update(zip(slots.tolist(), values.tolist(), strict=True))
        return slots

    def unary(self, operation: str, slots: np.ndarray) -> np.ndarray:
        return self.apply(Elementwise(operation, np.empty(0)), slots) if len(slots) else slots

    def pairwise(self, operation: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self.unary(operation, np.concatenate([left, right]))

    def with_constants(self, operation: str, slots: np.ndarray, constants: Any) -> np.ndarray:
        constants = np.broadcast_to(np.asarray(constants, np.float64), slots.shape)
        if (constants == _NEUTRAL.get(operation, np.nan)).all():
            return slots
        return self.apply(Elementwise(operation, constants), slots)

    def affine(self, slots: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """The weights move into the steps before it, wherever that leaves less work."""
        n_outputs = len(bias)
        if len(slots) == 1 and n_outputs <= 2:  # A link, which explanations can then cross.
            scaled = self.with_constants("multiply", slots.repeat(n_outputs), weights[0])
            return self.with_constants("add", scaled, bias)
        slots, weights, added = self._absorb_all(slots, weights)
        bias = bias + added
        return self.apply(Affine(weights, bias), slots) if len(slots) else self.constant(bias)

    def _absorb_all(self, slots: np.ndarray, weights: np.ndarray, bias: Any = 0.0) -> _Product:
        """Other slots, weights and a bias that give the same product."""
        if not len(slots):
            return slots, weights, bias
        steps = np.array([self._step_of[slot] for slot in slots])
        order = np.argsort(steps, kind="stable")
        by_step = np.split(order, np.flatnonzero(np.diff(steps[order])) + 1)
        kept, rows, added = zip(
            *(self._absorb(slots[own], weights[own]) for own in by_step), strict=True
        )
        return np.concatenate(kept), np.vstack(rows), bias + sum(added)

    def _absorb(self, slots: np.ndarray, weights: np.ndarray) -> _Product:
        """The same, for slots that one step made."""
        if self._step_of[slots[0]] < 0:
            return slots, weights, 0.0
        part, inputs, outputs = self._steps[self._step_of[slots[0]]]
        columns, n_outputs = slots - outputs[0], weights.shape[1]
        if isinstance(part, Affine):
            if len(inputs) * n_outputs <= len(slots) * (len(inputs) + n_outputs):
                merged = part.weights[:, columns] @ weights, part.bias[columns] @ weights
                return self._absorb_all(inputs, *merged)
        elif isinstance(part, Elementwise) and len(part.constants):
            # A centre is not absorbed: beside a large one, the product would lose its digits.
            if part.operation in ("multiply", "divide"):
                factors = part(np.ones((1, len(inputs))))[0, columns]
                return self._absorb_all(inputs[columns], factors[:, None] * weights)
        elif len(slots) > n_outputs and (narrowed := _times(part, columns, weights)):
            return self.apply(narrowed, inputs), np.eye(n_outputs), 0.0
        return slots, weights, 0.0


def _times(part: Part, columns: np.ndarray, weights: np.ndarray) -> Part | None:
    """The part that gives these columns of its output times the weights, if it is a table."""
    fields = {Gather: ["table"], Spline: ["coefficients", "missing"], TextScores: ["weights"]}
    if type(part) not in fields:
        return None
    with np.errstate(invalid="ignore"):
        tables = {name: getattr(part, name)[..., columns] @ weights for name in fields[type(part)]}
    return replace(part, **tables)
