"""Each primitive in standard ONNX operators, in double precision."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from starhull.graph import (
    Affine,
    Elementwise,
    Function,
    Gather,
    Part,
    Program,
    Spline,
    SymmetricTrees,
    Trees,
)

DOUBLE = TensorProto.DOUBLE
FLOAT = TensorProto.FLOAT
INT64 = TensorProto.INT64
ML = "ai.onnx.ml"
_MAX_BREAKS_COMPARED = 48
# Gives the matrix of some of a step's inputs.
Inputs = Callable[[Any], str]
_EVERY = slice(None)
_SAME = {
    "abs": "Abs",
    "add": "Add",
    "divide": "Div",
    "exp": "Exp",
    "floor": "Floor",
    "log": "Log",
    "multiply": "Mul",
    "round": "Round",
    "sqrt": "Sqrt",
}


class Nodes:
    """An ONNX graph. A call adds a node and names its output. Inputs not text are constants."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = prefix

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        """Python's floats become doubles, and its integers int64."""
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def columns(self, matrix: str, positions: Any) -> str:
        return self("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def side_by_side(self, matrices: list[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self("Concat", *matrices, axis=1)

    def rows_of(self, table: np.ndarray, index: str) -> str:
        """For an index of shape (N, 1), the rows of a matrix."""
        return self("GatherND", table, index)

    def count_under(self, values: np.ndarray, x: str, *, or_equal: bool) -> str:
        """Of shape (N, 1), and 0 for NaN. Many values are searched in blocks, to spare memory."""

        def count(candidates: Any) -> str:
            is_under = self("GreaterOrEqual" if or_equal else "Greater", x, candidates)
            return self("ReduceSum", self("Cast", is_under, to=INT64), [1])

        if len(values) <= _MAX_BREAKS_COMPARED:
            return count(values if len(values) else [np.nan])
        size = isqrt(len(values))
        blocks = np.append(values, np.full(size - len(values) % size, np.nan)).reshape(-1, size)
        block = count(blocks[:, -1])
        return self("Add", self("Mul", block, size), count(self.rows_of(blocks, block)))


def add_program(program: Program, columns: list[str], add: Nodes) -> str:
    """From a matrix of one column for each input, to the matrix of the outputs."""
    tensors, widths = list(columns), [1] * len(columns)
    tensor_of, column_of = np.zeros((2, program.n_slots), int)
    tensor_of[program.inputs] = np.arange(len(columns))

    def gather(slots: np.ndarray, selection: Any = _EVERY) -> str:
        if not len(slots := slots[selection]):  # It still has a row for each row.
            return columns[0]
        used, which = np.unique(tensor_of[slots], return_inverse=True)
        starts = np.cumsum([0, *(widths[i] for i in used)])
        matrix = add.side_by_side([tensors[i] for i in used])
        wanted = starts[which] + column_of[slots]
        is_whole = np.array_equal(wanted, np.arange(starts[-1]))
        return matrix if is_whole else add.columns(matrix, wanted)

    for part, inputs, outputs in program.steps:
        tensor_of[outputs], column_of[outputs] = len(tensors), np.arange(len(outputs))
        tensors.append(_add(part, partial(gather, inputs), len(inputs), add))
        widths.append(len(outputs))
    return gather(program.outputs)


def _add(part: Part, inputs: Inputs, width: int, add: Nodes) -> str:
    match part:
        case Elementwise() if part.is_pairwise:
            left, right = inputs(slice(width // 2)), inputs(slice(width // 2, None))
            return _operation(part.operation, left, right, add)
        case Elementwise():
            constants = (
                part.constants[:1] if len(np.unique(part.constants)) == 1 else part.constants
            )
            x, y = inputs(_EVERY), add.constant(constants) if len(constants) else ""
            return _operation(part.operation, x, y, add)
        case Function():
            return add("Softmax", inputs(_EVERY), axis=1)
        case Affine() if not width:
            return add("Expand", part.bias[None], add("Shape", inputs(_EVERY)))
        case Affine():
            return add("Add", add("MatMul", inputs(_EVERY), part.weights), part.bias)
        case Gather():
            return _gather(part, inputs(_EVERY), add)
        case Spline():
            return _spline(part, inputs(_EVERY), add)
        case Trees():
            return _trees(part, lambda column: inputs([column]), add)
        case SymmetricTrees():
            return _trees(part.as_trees(), lambda j: _bin(inputs([j]), part.edges[j], add), add)
    raise TypeError(f"{type(part).__name__} is not a primitive that ONNX can hold.")


def _operation(name: str, x: str, y: str, add: Nodes) -> str:
    """Runtimes differ on the maximum of NaN, and several functions have no kernel for doubles."""
    if name in _SAME:
        return add(_SAME[name], x, y) if y else add(_SAME[name], x)
    match name:
        case "maximum" | "minimum":
            is_beyond = add("Less" if name == "maximum" else "Greater", x, y)
            return add("Where", add("Or", is_beyond, add("IsNaN", y)), y, x)
        case "at_least" | "at_most":
            is_within = add("GreaterOrEqual" if name == "at_least" else "LessOrEqual", x, y)
            return add("Where", is_within, x, np.nan)
        case "fill":
            return add("Where", add("IsNaN", x), y, x)
        case "is_missing":
            return add("Cast", add("IsNaN", x), to=DOUBLE)
        case "float32":
            return add("Cast", add("Cast", x, to=FLOAT), to=DOUBLE)
        case "square":
            return add("Mul", x, x)
        case "reciprocal":
            return add("Div", 1.0, x)
        case "logistic":
            return add("Div", 1.0, add("Add", add("Exp", add("Neg", x)), 1.0))
        case "expm1":
            return add("Sub", add("Exp", x), 1.0)
        case "log1p":
            return add("Log", add("Add", x, 1.0))
        case "trunc":
            size = add("Floor", add("Abs", x))
        case "asinh":
            root = add("Sqrt", add("Add", add("Mul", x, x), 1.0))
            size = add("Log", add("Add", add("Abs", x), root))
    return add("Where", add("Less", x, 0.0), add("Neg", size), size)


def _gather(part: Gather, x: str, add: Nodes) -> str:
    count = float(len(part.table) - 2)
    row = add("Sub", x, float(part.first))
    is_in_range = add("And", add("GreaterOrEqual", row, 0.0), add("Less", row, count))
    is_listed = add("And", is_in_range, add("Equal", x, add("Floor", x)))
    row = add("Where", is_listed, row, add("Where", add("IsNaN", x), count + 1, count))
    return add.rows_of(part.table, add("Cast", row, to=INT64))


def _spline(part: Spline, x: str, add: Nodes) -> str:
    piece = add.count_under(part.breaks, x, or_equal=True)
    value = add.rows_of(part.coefficients[-1], piece)
    if len(part.coefficients) > 1:
        origins = np.append(part.breaks[0], part.breaks)[:, None]
        distance = add("Sub", x, add.rows_of(origins, piece))
        for coefficients in part.coefficients[-2::-1]:
            value = add("Add", add("Mul", value, distance), add.rows_of(coefficients, piece))
    return add("Where", add("IsNaN", x), part.missing, value)


def _bin(x: str, edges: np.ndarray, add: Nodes) -> str:
    count = add("Cast", add.count_under(edges[edges < np.inf], x, or_equal=False), to=DOUBLE)
    return add("Where", add("IsNaN", x), x, count)


def _trees(trees: Trees, column: Callable[[int], str], add: Nodes) -> str:
    """The ensemble operator returns only floats, so it finds the leaves, and doubles sum them."""
    X, features, thresholds, blanks_go_right = _as_thresholds(trees, column, add)
    n_trees, n_splits = len(trees.roots), len(trees.features)
    # A node is a root, or a side of a split. Each tree's come together, with parents first.
    order = np.concatenate([np.empty(0, int), *trees.levels()])
    nodes = np.append(trees.roots, trees.children[order])
    tree = np.append(np.arange(n_trees), trees.tree_of_splits()[order].repeat(2))
    by_tree = np.argsort(tree, kind="stable")
    ids = np.empty(len(nodes), int)
    ids[by_tree] = np.arange(len(nodes)) - np.searchsorted(tree[by_tree], tree[by_tree])
    children = np.zeros((n_splits + 1, 2), int)
    children[order] = ids[n_trees:].reshape(-1, 2)
    nodes, tree, ids = nodes[by_tree], tree[by_tree], ids[by_tree]
    is_leaf, split = nodes < 0, np.maximum(nodes, -1)
    leaves = add(
        "TreeEnsembleRegressor",
        X,
        domain=ML,
        n_targets=n_trees,
        nodes_treeids=tree.tolist(),
        nodes_nodeids=ids.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.append(features, 0)[split].tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(np.append(thresholds, 0.0)[split]),
        nodes_truenodeids=children[split, 0].tolist(),
        nodes_falsenodeids=children[split, 1].tolist(),
        nodes_missing_value_tracks_true=np.append(~blanks_go_right, 0)[split].tolist(),
        target_treeids=tree[is_leaf].tolist(),
        target_nodeids=ids[is_leaf].tolist(),
        target_ids=tree[is_leaf].tolist(),
        target_weights=(~nodes[is_leaf]).astype(float).tolist(),
    )
    values = add("Gather", trees.leaves, add("Cast", leaves, to=INT64))
    if not trees.outputs.any() and trees.leaves.shape[1] == len(trees.bias):
        return add("Add", add("ReduceSum", values, [1], keepdims=0), trees.bias)
    outputs = (trees.outputs[:, None] + np.arange(trees.leaves.shape[1])).ravel()
    sums = add("MatMul", add("Flatten", values), np.eye(len(trees.bias))[outputs])
    return add("Add", sums, trees.bias)


def _as_thresholds(trees: Trees, column: Callable[[int], str], add: Nodes) -> tuple[Any, ...]:
    """A matrix, and for each split its column there, its threshold, and the side for NaN.

    A set of categories that is no range of codes gets a column of its own, of 0 and 1.
    """
    features, thresholds = np.zeros(len(trees.features), int), trees.thresholds.copy()
    blanks_go_right, matrices, width = trees.goes_right[trees.offsets], [], 0
    for feature in np.unique(trees.features).tolist() or [0]:
        x, count = column(feature), int(trees.n_categories[feature])
        is_on_feature = trees.features == feature
        features[is_on_feature], sets = width, np.flatnonzero(is_on_feature & np.isnan(thresholds))
        matrices.append(x)
        width += 1
        if not len(sets):
            continue
        is_known = add("And", add("GreaterOrEqual", x, 0.0), add("Less", x, float(count)))
        code = add("Where", is_known, add("Floor", x), np.nan)
        offsets, which = np.unique(trees.offsets[sets], return_inverse=True)
        sides = trees.goes_right[offsets[:, None] + np.arange(count + 1)]
        is_range = ~(sides[:, 1:-1] > sides[:, 2:]).any(axis=1)
        features[sets] = width + np.where(is_range, 0, (~is_range).cumsum())[which]
        thresholds[sets] = np.where(is_range, (~sides[:, 1:]).sum(axis=1) - 0.5, 0.5)[which]
        matrices.append(code)
        if not is_range.all():
            row = add("Cast", add("Where", is_known, add("Add", code, 1.0), 0.0), to=INT64)
            matrices.append(add("Cast", add.rows_of(sides[~is_range].T, row), to=DOUBLE))
        width += 1 + int((~is_range).sum())
    return add.side_by_side(matrices), features, thresholds, blanks_go_right
