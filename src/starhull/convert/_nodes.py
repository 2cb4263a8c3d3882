"""Flattens a treelite model, or CatBoost's JSON, into the arrays of `Trees`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from starhull.convert._registry import Unsupported
from starhull.graph import Function, Part, Standardize, Trees, chain

# treelite's codes for node types and for <. The supported libraries compare with < or <=.
_LEAF = 0
_CATEGORICAL = 2
_LESS = 2
# The start of `Trees.goes_right`, shared by all numerical splits: NaN goes left at offset 0, and
# right at offset 1.
_NUMERICAL_RULES = np.array([False, True])


class Ensemble:
    """A treelite model, with the nodes of all its trees concatenated."""

    def __init__(self, model: Any) -> None:
        self._model = model  # The accessors return views of its memory, so it must stay alive.
        self._trees = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]
        self._header = model.get_header_accessor().get_field
        self.postprocessor: str = self._header("postprocessor")
        self.sigmoid_slope = float(self._header("sigmoid_alpha")[0])
        self.n_outputs = int(self._header("num_class")[0])
        self._node_types = self._gather("node_type")
        if self._header("num_target")[0] > 1:
            raise Unsupported("it has several targets; fit one model for each")

    def split_categories(self) -> dict[int, np.ndarray]:
        """Map each categorical column to the categories that appear in its splits."""
        lists: dict[int, list[np.ndarray]] = {}
        for column, listed, _, _ in self._categorical_splits():
            lists.setdefault(column, []).append(listed)
        return {column: np.unique(np.concatenate(each)) for column, each in lists.items()}

    def to_part(self, categories: dict[int, np.ndarray], *, float32: bool = False) -> Part:
        """Build the sum or mean of the trees.

        The part takes a categorical column as positions in its `categories`, and NaN for others.
        Set `float32` if the library rounds its input to float32 before comparing it.
        """
        steps: list[Part] = [Function("float32")] if float32 else []
        steps.append(self._flatten(categories, float32))
        if self._header("average_tree_output")[0]:
            per_output = np.full(self.n_outputs, np.sum(self._header("class_id") <= 0))
            steps.append(Standardize(np.zeros(self.n_outputs), per_output))
        return chain(*steps)

    def _flatten(self, categories: dict[int, np.ndarray], float32: bool) -> Trees:
        is_split = self._node_types != _LEAF
        leaves, leaf_index = self._unique_leaves()
        nodes = np.cumsum(is_split) - 1
        nodes[~is_split] = ~leaf_index
        sizes = [len(tree.get_field("node_type")) for tree in self._trees]
        tree_starts = np.cumsum(sizes) - sizes
        children = np.column_stack([self._gather("cleft"), self._gather("cright")])
        children = (children + np.repeat(tree_starts, sizes)[:, None])[is_split]

        thresholds = self._gather("threshold")[is_split].astype(np.float64)
        # `Trees` tests x <= t. XGBoost's x < t is the same test with the next float below t.
        is_strict = self._gather("cmp")[is_split] == _LESS
        thresholds[is_strict] = np.nextafter(thresholds[is_strict], -np.inf)
        offsets = np.where(self._gather("default_left")[is_split], 0, 1)
        rules = [_NUMERICAL_RULES] + [
            _rule(categories[column], listed, listed_go_right, nan_goes_left)
            for column, listed, listed_go_right, nan_goes_left in self._categorical_splits()
        ]
        is_categorical = self._node_types[is_split] == _CATEGORICAL
        thresholds[is_categorical] = np.nan
        offsets[is_categorical] = np.cumsum([len(rule) for rule in rules])[:-1]
        columns = range(self._model.num_feature)
        return Trees(
            n_categories=np.array([len(categories.get(j, ())) for j in columns]),
            roots=nodes[tree_starts],
            outputs=np.maximum(self._header("class_id"), 0),
            features=self._gather("split_index")[is_split],
            thresholds=_round_down(thresholds) if float32 else thresholds,
            offsets=offsets,
            children=nodes[children],
            goes_right=np.concatenate(rules),
            leaves=leaves,
            bias=self._header("base_scores"),
        )

    def _gather(self, field: str) -> np.ndarray:
        return np.concatenate([tree.get_field(field) for tree in self._trees])

    def _unique_leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the unique leaf values and each leaf's index. Forests repeat many values."""
        vectors, is_leaf = [], self._node_types == _LEAF
        width = int(self._header("leaf_vector_shape")[1])
        for tree in self._trees:
            if (flat := tree.get_field("leaf_vector")).size:
                begins = tree.get_field("leaf_vector_begin")[tree.get_field("node_type") == _LEAF]
                vectors.append(flat[begins.astype(np.intp)[:, None] + np.arange(width)])
        values = np.vstack(vectors) if vectors else self._gather("leaf_value")[is_leaf, None]
        as_bytes = values.view(f"V{values.itemsize * width}").ravel()
        _, first_seen, leaf_index = np.unique(as_bytes, return_index=True, return_inverse=True)
        return values[first_seen], leaf_index

    def _categorical_splits(self) -> Iterator[tuple[int, np.ndarray, bool, bool]]:
        """Yield (column, categories, whether they go right, whether NaN goes left) per split."""
        names = ["split_index", "category_list_begin", "category_list_end"]
        names += ["category_list_right_child", "default_left"]
        for tree in self._trees:
            chosen = tree.get_field("node_type") == _CATEGORICAL
            if chosen.any():
                lists = tree.get_field("category_list").view(np.int32).astype(np.float64)
                fields = (tree.get_field(name)[chosen].tolist() for name in names)
                for column, begin, end, right, left in zip(*fields, strict=True):
                    yield column, lists[begin:end], bool(right), bool(left)


def _rule(
    categories: np.ndarray, listed: np.ndarray, listed_go_right: bool, nan_goes_left: bool
) -> np.ndarray:
    """Whether NaN, and then each of the ascending `categories`, goes right."""
    rule = np.full(len(categories) + 1, not listed_go_right)
    rule[0], rule[1 + categories.searchsorted(listed)] = not nan_goes_left, listed_go_right
    return rule


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """Round down to float32, which splits float32 input identically in half the bytes."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def flatten_catboost(document: dict[str, Any], width: int) -> Trees:
    """Use `Trees` for all grow policies: unlike `SymmetricTrees`, it has no limit on borders."""
    splits, children, leaves = [], [], []

    def add(node: dict[str, Any]) -> int:
        if "value" in node:
            leaves.append(node["value"])
            return -len(leaves)
        children.append((add(node["left"]), add(node["right"])))
        splits.append(node["split"])
        return len(splits) - 1

    scale, bias = document["scale_and_bias"]
    roots = [add(tree) for tree in document.get("trees") or map(_nest, document["oblivious_trees"])]
    features = np.array([split["float_feature_index"] for split in splits], dtype=int)
    columns = document["features_info"]["float_features"]
    nan_goes_right = np.array([column["nan_value_treatment"] == "AsTrue" for column in columns])
    return Trees(
        n_categories=np.zeros(width, dtype=int),
        roots=np.array(roots),
        outputs=np.zeros(len(roots), dtype=int),
        features=features,
        thresholds=np.array([split["border"] for split in splits], dtype=np.float32),
        offsets=nan_goes_right[features],
        children=np.reshape(children, (-1, 2)),
        goes_right=np.array([False, True]),
        leaves=scale * np.reshape(leaves, (len(leaves), -1)),
        bias=bias,
    )


def _nest(tree: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a symmetric tree as nested nodes. Its splits are listed from the leaves upward."""
    splits = tree["splits"] or []
    nodes = [{"value": value} for value in np.reshape(tree["leaf_values"], (2 ** len(splits), -1))]
    for split in splits:
        pairs = zip(nodes[::2], nodes[1::2], strict=True)
        nodes = [{"split": split, "left": left, "right": right} for left, right in pairs]
    return nodes[0]
