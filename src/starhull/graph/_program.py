"""A graph as a flat list of primitives, which is all that a back end needs to understand.

The primitives are `Elementwise`, `Affine`, the softmax `Function`, `Gather`, `Spline` with no
period, `Trees`, `SymmetricTrees` and `TextScores`. An `Opaque` part passes through as it is.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from starhull.graph._encodings import Spline
from starhull.graph._numeric import Affine, Clip, sum_of_columns
from starhull.graph._part import Elementwise, Gather, Operations, Part, positions_by_key
from starhull.graph._text import TextScores
from starhull.graph._trees import SymmetricTrees, Trees

NOBODY = -1  # The owner of a constant.
MANY = -2  # The owner of a value that depends on several owners' inputs.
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
_MAX_PROBE = 1e15


class Step(NamedTuple):
    """Applies `part` to the values in the slots `inputs`, and fills the adjacent `outputs`."""

    part: Part
    inputs: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class Program:
    """Each value of a row has a slot, which is written once. The row itself fills `inputs`."""

    inputs: np.ndarray
    steps: tuple[Step, ...]
    outputs: np.ndarray
    n_slots: int

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.run(rows)[self.outputs]

    def run(self, rows: np.ndarray) -> "SlotValues":
        """Every slot's values, computed in NumPy."""
        values = SlotValues(self.n_slots, len(rows))
        values.add(self.inputs, rows)
        with np.errstate(all="ignore"):
            for part, inputs, outputs in self.steps:
                values.add(outputs, part(values[inputs]))
        return values

    def owners(self, of_inputs: np.ndarray) -> np.ndarray:
        """For each slot, the one owner of all the inputs on which it depends, if there is one."""
        owners = np.full(self.n_slots, NOBODY)
        owners[self.inputs] = of_inputs
        for part, inputs, outputs in self.steps:
            if not len(inputs):
                continue
            # Each output depends on one column of this matrix, or all depend on its only column.
            read = owners[inputs].reshape(-1, len(outputs) if isinstance(part, Elementwise) else 1)
            largest = read.max(axis=0)
            is_shared = ((read != largest) & (read != NOBODY)) | (read == MANY)
            owners[outputs] = np.where(is_shared.any(axis=0), MANY, largest)
        return owners

    def between(self, known: np.ndarray, outputs: np.ndarray) -> Self:
        """The steps that lead to `outputs` from the slots that the mask `known` marks.

        Its inputs are those of the known slots that it reads.
        """
        is_needed = np.zeros(self.n_slots, bool)
        is_needed[outputs] = True
        steps = []
        for step in reversed(self.steps):
            if (is_needed[step.outputs] & ~known[step.outputs]).any():
                is_needed[step.inputs] = True
                steps.append(step)
        inputs = np.flatnonzero(is_needed & known)
        return replace(self, inputs=inputs, steps=tuple(reversed(steps)), outputs=outputs)

    def pruned(self) -> Self:
        """Without the steps that no output needs, and with the slots numbered in order."""
        is_input = np.isin(np.arange(self.n_slots), self.inputs)
        steps = self.between(is_input, self.outputs).steps
        used = np.concatenate([self.inputs, *(step.outputs for step in steps)])
        renumbered = np.empty(self.n_slots, np.intp)
        renumbered[used] = np.arange(len(used))
        return type(self)(
            renumbered[self.inputs],
            tuple(Step(part, renumbered[old], renumbered[new]) for part, old, new in steps),
            renumbered[self.outputs],
            len(used),
        )


class SlotValues:
    """Indexing by slots gives a matrix. Each step's output is kept whole, to spare copies."""

    def __init__(self, n_slots: int, n_rows: int) -> None:
        self._n_rows = n_rows
        self._blocks: list[np.ndarray] = []
        self._block, self._column = np.empty((2, n_slots), np.intp)

    def add(self, slots: np.ndarray, values: np.ndarray) -> None:
        self._block[slots], self._column[slots] = len(self._blocks), np.arange(len(slots))
        self._blocks.append(values)

    def __getitem__(self, slots: np.ndarray) -> np.ndarray:
        blocks, columns = self._block[slots], self._column[slots]
        if len(slots) and (blocks == blocks[0]).all():
            block = self._blocks[blocks[0]]
            is_whole = np.array_equal(columns, np.arange(block.shape[1]))
            return block if is_whole else block.take(columns, axis=1)
        values = np.empty((self._n_rows, len(slots)))
        for group in positions_by_key(blocks):
            values[:, group] = self._blocks[blocks[group[0]]][:, columns[group]]
        return values


@np.errstate(all="ignore")
def lower(part: Part, width: int) -> Program:
    """The same function, up to rounding, of rows of `width` float64 columns with NaN for blanks.

    Where the part would refuse a row, the program gives NaN.
    """
    recorder, inputs = _Recorder(width), np.arange(width)
    outputs = recorder.run(part, inputs)
    if recorder.checks:
        checks = np.concatenate(recorder.checks)
        zeros_or_nan = recorder.run(Clip(np.zeros(len(checks)), np.zeros(len(checks))), checks)
        total = sum_of_columns(zeros_or_nan, recorder)
        outputs = recorder.pairwise("add", outputs, total.repeat(len(outputs)))
    return Program(inputs, tuple(recorder.steps), outputs, len(recorder.step_of)).pruned()


class _Recorder(Operations):
    """Each operation takes slots, adds its steps, and returns the slots of its result."""

    def __init__(self, width: int) -> None:
        self.steps: list[Step] = []
        self.step_of = [-1] * width  # For each slot.
        self.checks: list[np.ndarray] = []  # Slots that hold NaN for a refused row.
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

    def refuse_nan(self, x: np.ndarray) -> None:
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


def probe_rows(program: Program, n_rows: int) -> np.ndarray:
    """Rows to check a back end on: values at which a step bends, others between, and blanks."""
    owners = program.owners(np.arange(len(program.inputs)))
    points: list[list[np.ndarray]] = [[] for _ in program.inputs]
    for step in program.steps:
        for slot, values in zip(step.inputs, _breakpoints(step), strict=False):
            if owners[slot] >= 0:
                points[owners[slot]].append(values[np.abs(values) < _MAX_PROBE])
    rng, rows = np.random.default_rng(0), np.empty((n_rows, len(points)))
    for column, column_points in zip(rows.T, points, strict=True):
        pool = np.concatenate([np.empty(0), *column_points])
        one, other = rng.choice(pool if len(pool) else rng.normal(size=16), (2, n_rows))
        is_exact = rng.random(n_rows) < 0.5
        column[:] = np.where(is_exact, one, one + rng.random(n_rows) * (other - one))
    rows[rng.random(rows.shape) < min(0.1, 1 / len(points))] = np.nan
    return rows


def _breakpoints(step: Step) -> list[np.ndarray]:
    """For each input, the values at which the step bends or jumps."""
    match part := step.part:
        case Spline():
            return [part.breaks]
        case Gather():
            return [part.first + np.arange(len(part.table) - 1.0)]
        case SymmetricTrees():
            return list(part.edges)
        case Trees():
            by_input = positions_by_key(part.features, len(step.inputs))
            return [part.thresholds[splits] for splits in by_input]
        case Elementwise() if part.operation in ("maximum", "minimum", "fill"):
            return list(part.constants[:, None])
    return []
