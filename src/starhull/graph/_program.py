"""A graph as a flat list of primitives, which is all that a back end needs to understand.

The primitives are `Elementwise`, `Affine`, the softmax `Function`, `Gather`, `Spline` with no
period, `Trees`, `SymmetricTrees` and `TextScores`. An `Opaque` part passes through as it is.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from starhull.graph._part import Part, positions_by_key
from starhull.graph._primitives import Elementwise

NOBODY = -1  # The owner of a constant.
MANY = -2  # The owner of a value that depends on several owners' inputs.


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
