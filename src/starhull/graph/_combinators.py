"""Parts that arrange other parts."""

from functools import cached_property, partial, reduce

import numpy as np

from starhull.graph._numeric import Affine, dense_width
from starhull.graph._part import Indices, Operations, Part, Vector, within

# Arithmetic on at least this many columns goes in small blocks, which stay in the cache.
_MIN_WIDE = 32
_CELLS_IN_CACHE = 2**15
_MIN_ROWS = 64  # In a block, so that matrix products stay efficient.


class Chain(Part):
    """Each step takes the output of the one before. With no steps, the identity."""

    steps: tuple[Part, ...]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        for step in self.steps:
            x = ops.run(step, x)
        return x

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        first, size = self._wide_tail
        for step in self.steps[:first]:
            rows = step(rows)
        if first == len(self.steps):
            return rows
        blocks = [rows[start : start + size] for start in range(0, max(1, len(rows)), size)]
        return np.vstack([reduce(lambda x, step: step(x), self.steps[first:], b) for b in blocks])

    @cached_property
    def _wide_tail(self) -> tuple[int, int]:
        """Where a closing run of wide arithmetic starts, and how many of its rows fit the cache."""
        first, widest = len(self.steps), 1
        for index in reversed(range(len(self.steps))):
            if (width := dense_width(self.steps[index])) is None:
                break
            if width >= _MIN_WIDE:
                first, widest = index, max(widest, width)
        return first, max(_MIN_ROWS, _CELLS_IN_CACHE // widest)

    def output_width(self, width: int) -> int:
        for step in self.steps:
            width = step.output_width(width)
        return width

    def peak_width(self, width: int) -> int:
        peak = width
        for step in self.steps:
            peak = max(peak, step.peak_width(width))
            width = step.output_width(width)
        return peak


class Select(Part):
    """Some of the columns, in the order given."""

    columns: Indices

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return x.take(self.columns, axis=-1)

    def output_width(self, width: int) -> int:
        self.require(within(self.columns, 0, width), "a column is out of range")
        return len(self.columns)


class Concatenate(Part):
    """Every part takes all the columns; their outputs stand side by side."""

    parts: tuple[Part, ...]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return np.hstack([x[..., :0], *(ops.run(part, x) for part in self.parts)])

    def output_width(self, width: int) -> int:
        return sum(part.output_width(width) for part in self.parts)

    def peak_width(self, width: int) -> int:
        return max([super().peak_width(width), *(part.peak_width(width) for part in self.parts)])


class PerColumn(Part):
    """Part j takes column j alone; their outputs stand side by side."""

    parts: tuple[Part, ...]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return np.hstack([ops.run(part, x[..., [j]]) for j, part in enumerate(self.parts)])

    def output_width(self, width: int) -> int:
        self.require(0 < len(self.parts) == width, "there is not one part for each column")
        return sum(part.output_width(1) for part in self.parts)

    def peak_width(self, width: int) -> int:
        return max([super().peak_width(width), *(part.peak_width(1) for part in self.parts)])


class ByPrecision(Part):
    """`float64`, or `float32` for input in which all the `columns` have that type.

    Rows no longer have their types, so the choice is left to whoever converts them. This part
    therefore comes first in a model.
    """

    columns: Indices
    float32: Part
    float64: Part

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return ops.run(self.float64, x)

    def output_width(self, width: int) -> int:
        self.require(within(self.columns, 0, width), "a column is out of range")
        n_outputs = self.float64.output_width(width)
        self.require(self.float32.output_width(width) == n_outputs)
        return n_outputs

    def peak_width(self, width: int) -> int:
        return max(self.float32.peak_width(width), self.float64.peak_width(width))


class WithOffset(Part):
    """`part` takes the columns and then each row's offset. On its own, this makes the offset 0."""

    parts: tuple[Part, ...]

    @property
    def part(self) -> Part:
        return self.parts[0]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        zero = ops.run(Affine(np.empty((0, 1)), np.zeros(1)), x[..., :0])
        return ops.run(self.part, np.hstack([x, zero]))

    def output_width(self, width: int) -> int:
        self.require(len(self.parts) == 1, "there is not one part")
        return self.part.output_width(width + 1)

    def peak_width(self, width: int) -> int:
        return self.part.peak_width(width + 1)


class Product(Part):
    """The product of the parts' outputs, element by element."""

    parts: tuple[Part, ...]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return reduce(partial(ops.pairwise, "multiply"), (ops.run(part, x) for part in self.parts))

    def output_width(self, width: int) -> int:
        widths = {part.output_width(width) for part in self.parts}
        self.require(len(widths) == 1, "the parts' outputs differ in width")
        return widths.pop()

    def peak_width(self, width: int) -> int:
        return max(part.peak_width(width) for part in self.parts)


class Mix(Part):
    """The weighted sum of the members' outputs."""

    members: tuple[Part, ...]
    weights: Vector

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        members = zip(self.members, self.weights, strict=True)
        terms = (ops.with_constants("multiply", ops.run(member, x), w) for member, w in members)
        return reduce(partial(ops.pairwise, "add"), terms)

    def output_width(self, width: int) -> int:
        widths = {member.output_width(width) for member in self.members}
        self.require(len(widths) == 1, "the members' outputs differ in width")
        self.require(len(self.weights) == len(self.members), "a member has no weight")
        return widths.pop()

    def peak_width(self, width: int) -> int:
        return max(member.peak_width(width) for member in self.members)
