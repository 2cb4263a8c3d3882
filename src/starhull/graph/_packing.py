"""A program as four flat arrays, which one kernel, or one C function, can run for any model.

Each row of `code` is an instruction: (operation, first input, inputs, first output, outputs,
first integer, first real, first byte). The slots of its inputs are listed in `integers`. From the
last three positions on, it finds the arrays that `_tables` lists for its primitive, in that order.
"""

from typing import Any, NamedTuple

import numpy as np

from starhull.graph._encodings import Spline
from starhull.graph._numeric import Affine, Function
from starhull.graph._part import BINARY, UNARY, Elementwise, Gather, Part, positions_by_key
from starhull.graph._program import Program
from starhull.graph._trees import SymmetricTrees, Trees

OPERATIONS = ("affine", "softmax", "gather", "spline", "trees", "symmetric_trees", *BINARY, *UNARY)


class Packed(NamedTuple):
    """The row goes in the first slots. `outputs` are those of the result.

    `n_scratch` is the most numbers, or bytes, that an instruction needs beside the slots.
    """

    code: np.ndarray
    integers: np.ndarray
    reals: np.ndarray
    bytes: np.ndarray
    outputs: np.ndarray
    n_slots: int
    n_scratch: int


class _Tables(NamedTuple):
    operation: str
    integers: Any = ()
    reals: Any = ()
    bytes: Any = ()
    n_scratch: int = 0


def pack(program: Program) -> Packed:
    """An elementwise step works in place where nothing else reads its inputs."""
    slots = np.zeros(program.n_slots, np.intp)
    slots[program.inputs] = np.arange(n_slots := len(program.inputs))
    all_read = np.concatenate([program.outputs, *(step.inputs for step in program.steps)])
    n_reads = np.bincount(all_read, minlength=program.n_slots)
    code, sizes, n_scratch = [], np.ones(3, np.int64), 1
    # Integers, reals and bytes. Each starts with a zero, since C has no empty arrays.
    pools: list[list[np.ndarray]] = [[np.zeros(1)], [np.zeros(1)], [np.zeros(1)]]
    for part, inputs, outputs in program.steps:
        tables, count = _tables(part, len(inputs)), len(outputs)
        read, first = slots[inputs], n_slots
        is_free = isinstance(part, Elementwise) and (n_reads[inputs[:count]] == 1).all()
        if is_free and (np.diff(read[:count]) == 1).all():
            first = read[0]
        slots[outputs], n_slots = first + np.arange(count), max(n_slots, first + count)
        operation, n_scratch = OPERATIONS.index(tables.operation), max(n_scratch, tables.n_scratch)
        starts = [sizes[0] + len(read), *sizes[1:]]
        code.append([operation, sizes[0], len(read), first, count, *starts])
        for pool, arrays in enumerate(([read, *tables.integers], tables.reals, tables.bytes)):
            pools[pool] += map(np.ravel, arrays)
            sizes[pool] += sum(map(np.size, arrays))
    integers, reals, bytes_ = (
        np.concatenate(pool, dtype=dtype, casting="unsafe")
        for pool, dtype in zip(pools, (np.int32, np.float64, np.uint8), strict=True)
    )
    instructions = np.array(code, np.int64).reshape(-1, 8)
    results = slots[program.outputs]
    return Packed(instructions, integers, reals, bytes_, results, int(n_slots), int(n_scratch))


def _tables(part: Part, width: int) -> _Tables:
    match part:
        case Elementwise():
            n_scratch = width * part.is_pairwise
            return _Tables(part.operation, reals=[part.constants], n_scratch=n_scratch)
        case Function():
            return _Tables(part.function)
        case Affine():
            return _Tables("affine", reals=[part.bias, part.weights])
        case Gather():
            return _Tables("gather", [part.first, len(part.table) - 2], [part.table])
        case Spline():
            # Each piece's coefficients come together, from the highest power down.
            reals = [part.breaks, part.missing, part.coefficients[::-1].transpose(1, 0, 2)]
            return _Tables("spline", [len(part.breaks), len(part.coefficients)], reals)
        case Trees():
            counts = [len(part.roots), len(part.features), part.leaves.shape[1]]
            splits = np.column_stack([part.features, part.offsets, part.children])
            integers = [counts, part.n_categories, part.roots, part.outputs, splits]
            reals = [part.bias, part.thresholds, part.leaves]
            return _Tables("trees", integers, reals, [part.goes_right], width)
        case SymmetricTrees():
            return _symmetric_trees(part, width)
    raise TypeError(f"{type(part).__name__} is not a primitive that can be packed.")


def _symmetric_trees(part: SymmetricTrees, width: int) -> _Tables:
    """A column's bin selects a row of bits: one for each level, of any tree, that splits on it.

    The selected rows are laid end to end, and each tree picks its levels' bits from them.

    Integers: the number of trees, their depth, each input's numbers of edges and of bytes in a
    row, and each tree's bit for one level after another.
    Reals: the bias, the leaves, and each input's edges. Bytes: each input's rows.
    """
    features = part.features.T.ravel()
    all_sides = part.goes_right.swapaxes(0, 1).reshape(len(features), -1)
    positions, sizes, edges, rows, n_bytes = np.empty(len(features), int), [], [], [], 0
    for levels, column_edges in zip(positions_by_key(features, width), part.edges, strict=True):
        sides = all_sides[levels]
        is_used = (sides[:, 1:-1] != sides[:, 2:]).any(axis=0) & (column_edges < np.inf)
        used = np.flatnonzero(is_used)
        rows.append(np.packbits(sides[:, [0, 1, *(used + 2)]].T, axis=1, bitorder="little"))
        positions[levels] = 8 * n_bytes + np.arange(len(levels))
        edges.append(column_edges[used])
        sizes.append([len(used), rows[-1].shape[1]])
        n_bytes += rows[-1].shape[1]
    integers = [part.features.shape, sizes, positions]
    return _Tables("symmetric_trees", integers, [part.bias, part.leaves, *edges], rows, n_bytes)
