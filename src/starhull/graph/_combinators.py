"""Parts that arrange other parts, and some common arrangements."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from starhull.graph._numeric import Affine, Clip, Function, Rescale
from starhull.graph._part import Indices, Operations, Part, Vector, within


class Chain(Part, tag="chain"):
    """Each step takes the output of the one before. With no steps, the identity."""

    steps: tuple[Part, ...]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        for step in self.steps:
            x = ops.run(step, x)
        return x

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


class Select(Part, tag="select"):
    """Some of the columns, in the order given."""

    columns: Indices

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return x.take(self.columns, axis=-1)

    def output_width(self, width: int) -> int:
        self.require(within(self.columns, 0, width), "a column is out of range")
        return len(self.columns)


class Concatenate(Part, tag="concatenate"):
    """Every part takes all the columns; their outputs stand side by side."""

    parts: tuple[Part, ...]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return np.hstack([x[..., :0], *(ops.run(part, x) for part in self.parts)])

    def output_width(self, width: int) -> int:
        return sum(part.output_width(width) for part in self.parts)

    def peak_width(self, width: int) -> int:
        return max([super().peak_width(width), *(part.peak_width(width) for part in self.parts)])


class PerColumn(Part, tag="per_column"):
    """Part j takes column j alone; their outputs stand side by side."""

    parts: tuple[Part, ...]

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        return np.hstack([ops.run(part, x[..., [j]]) for j, part in enumerate(self.parts)])

    def output_width(self, width: int) -> int:
        self.require(0 < len(self.parts) == width, "there is not one part for each column")
        return sum(part.output_width(1) for part in self.parts)

    def peak_width(self, width: int) -> int:
        return max([super().peak_width(width), *(part.peak_width(1) for part in self.parts)])


class ByPrecision(Part, tag="by_precision"):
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


class WithOffset(Part, tag="with_offset"):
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


class Product(Part, tag="product"):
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


class Mix(Part, tag="mix"):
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


def chain(*parts: Part) -> Chain:
    """One flat chain, in which neighbouring affine maps are merged where that makes less work."""
    steps: list[Part] = []
    for part in parts:
        for step in part.steps if isinstance(part, Chain) else [part]:
            last = steps[-1] if steps else None
            if isinstance(last, Affine) and isinstance(step, Affine) and _narrows(step):
                steps[-1] = Affine(last.weights @ step.weights, step(last.bias))
            else:
                steps.append(step)
    return Chain(tuple(steps))


def identity() -> Chain:
    """The part that gives its input as it is: a chain with no steps."""
    return Chain(())


def _narrows(affine: Affine) -> bool:
    return affine.weights.shape[1] <= affine.weights.shape[0]


def probabilities(n_scores: int) -> Part:
    """The softmax of the scores, or both classes' probabilities from a single log-odds."""
    if n_scores > 1:
        return Function("softmax")
    return chain(Concatenate((Rescale(-np.ones(1), np.zeros(1)), identity())), Function("logistic"))


def relu_network(layers: list[np.ndarray]) -> Part:
    """Each layer has a row of weights for each of its outputs, and the bias in its last column."""
    steps: list[Part] = []
    for layer in layers:
        relu = Clip(np.zeros(len(layer)), np.full(len(layer), np.inf))
        steps += [Affine(layer[:, :-1].T, layer[:, -1]), relu]
    return chain(*steps[:-1])


def mixture_graph(
    members: Sequence[Part], weights: np.ndarray, width: int, limits: tuple[float, float] | None
) -> Chain:
    """The weighted mean of the clipped members. Against rounding, the mean is clipped too."""
    clip = identity() if limits is None else Clip(*(np.full(width, limit) for limit in limits))
    return chain(Mix(tuple(chain(member, clip) for member in members), weights), clip)


def members_of(mixture: Part) -> tuple[Part, ...]:
    """The inverse of `mixture_graph`. Empty for any other graph."""
    steps = mixture.steps if isinstance(mixture, Chain) else ()
    return steps[0].members if steps and isinstance(steps[0], Mix) else ()


def floored_glm_mixture(
    coefs: np.ndarray, intercepts: np.ndarray, weights: np.ndarray, floor: float, link: Part
) -> Part:
    """Each class's probability under a mixture of GLMs, which have one score for two classes."""
    members = (chain(Affine(w.T, b), link) for w, b in zip(coefs, intercepts, strict=True))
    mixed, share, k = Mix(tuple(members), weights), 1 - floor, max(2, intercepts.shape[1])
    lift = np.full(k, floor / k)
    if k > 2:
        return chain(mixed, Rescale(np.full(k, share), lift))
    return chain(mixed, Affine(np.array([[-share, share]]), lift + np.array([share, 0])))


# What a network appends to its input, so that a bias is one more weight.
COLUMN_OF_ONES = Chain((Select(np.arange(0)), Affine(np.empty((0, 1)), np.ones(1))))
COLUMN_OF_ZEROS = Chain((Select(np.arange(0)), Affine(np.empty((0, 1)), np.zeros(1))))
