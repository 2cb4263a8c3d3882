"""From a treelite model to the arrays of `Trees`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from starhull.convert._registry import Unsupported
from starhull.graph import Link, Lookup, Part, PerColumn, Standardize, Trees, chain

# treelite's codes for a node's type and its comparison.
_LEAF, _NUMERICAL, _CATEGORICAL = 0, 1, 2
_LESS_OR_EQUAL = 3
# The start of `Trees.goes_right`, shared by all numerical splits: NaN goes left at offset 0, and
# right at offset 1.
_NUMERICAL_RULES = np.array([False, True])


class Ensemble:
    """A treelite model's nodes, with those of all its trees end to end."""

    def __init__(self, model: Any) -> None:
        self._model = model  # It owns the memory that the accessors show.
        self._trees = [model.get_tree_accessor(tree) for tree in range(model.num_tree)]
        self._header = model.get_header_accessor().get_field
        self.postprocessor: str = self._header("postprocessor")
        self.sigmoid_slope = float(self._header("sigmoid_alpha")[0])
        self.n_outputs = int(self._header("num_class")[0])
        self._kinds = self._gather("node_type")
        if (self._gather("cmp")[self._kinds == _NUMERICAL] != _LESS_OR_EQUAL).any():
            raise Unsupported("its splits do not compare with <=")

    def listed_categories(self) -> dict[int, np.ndarray]:
        """For each column with a categorical split, the categories that some split lists."""
        lists: dict[int, list[np.ndarray]] = {}
        for column, listed, _, _ in self._categorical_splits():
            lists.setdefault(column, []).append(listed)
        return {column: np.unique(np.concatenate(each)) for column, each in lists.items()}

    def rows_across_splits(self, n_rows: int, categories: dict[int, np.ndarray]) -> np.ndarray:
        """Random rows, of values on either side of the thresholds, these categories and NaN."""
        random = np.random.default_rng(0)
        is_numerical = self._kinds == _NUMERICAL
        columns = self._gather("split_index")[is_numerical]
        thresholds = self._gather("threshold")[is_numerical]
        rows = np.full((n_rows, self._model.num_feature), np.nan)
        for column in np.unique(columns):
            own = thresholds[columns == column]
            rows[:, column] = random.choice(np.r_[own, np.nextafter(own, np.inf), np.nan], n_rows)
        for column, own in categories.items():
            rows[:, column] = random.choice(np.r_[own, np.nan], n_rows)
        return rows

    def to_part(self, categories: dict[int, np.ndarray], *, float32: bool = False) -> Part:
        """The trees' sum or mean. Values outside a column's `categories` count as missing.

        `float32` is for trees that round their input so before they compare it.
        """
        width = self._model.num_feature
        steps: list[Part] = [Link("float32")] if float32 else []
        if categories:
            steps.append(PerColumn(tuple(_numbering(categories.get(j)) for j in range(width))))
        steps.append(self._sum(categories, float32))
        if self._header("average_tree_output")[0]:
            per_output = np.full(self.n_outputs, np.sum(self._header("class_id") <= 0))
            steps.append(Standardize(np.zeros(self.n_outputs), per_output))
        return chain(*steps)

    def _sum(self, categories: dict[int, np.ndarray], float32: bool) -> Trees:
        is_split = self._kinds != _LEAF
        leaves, leaf_of = self._distinct_leaves()
        nodes = np.cumsum(is_split) - 1
        nodes[~is_split] = ~leaf_of
        sizes = [len(tree.get_field("node_type")) for tree in self._trees]
        firsts = np.cumsum(sizes) - sizes
        children = np.column_stack([self._gather("cleft"), self._gather("cright")])
        children = (children + np.repeat(firsts, sizes)[:, None])[is_split]

        thresholds = self._gather("threshold")[is_split].astype(np.float64)
        offsets = np.where(self._gather("default_left")[is_split], 0, 1)
        rules = [_NUMERICAL_RULES] + [
            np.r_[not nan_goes_left, np.isin(categories[column], listed) == listed_go_right]
            for column, listed, listed_go_right, nan_goes_left in self._categorical_splits()
        ]
        is_categorical = self._kinds[is_split] == _CATEGORICAL
        thresholds[is_categorical] = np.nan
        offsets[is_categorical] = np.cumsum([len(rule) for rule in rules])[:-1]
        columns = range(self._model.num_feature)
        return Trees(
            n_categories=np.array([len(categories.get(j, ())) for j in columns]),
            roots=nodes[firsts],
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

    def _distinct_leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """Each distinct leaf once, and which of them each leaf is. A forest's are mostly alike."""
        vectors, is_leaf = [], self._kinds == _LEAF
        width = int(self._header("leaf_vector_shape")[1])
        for tree in self._trees:
            if (held := tree.get_field("leaf_vector")).size:
                begins = tree.get_field("leaf_vector_begin")[tree.get_field("node_type") == _LEAF]
                vectors.append(held[begins.astype(np.intp)[:, None] + np.arange(width)])
        values = np.vstack(vectors) if vectors else self._gather("leaf_value")[is_leaf, None]
        as_bytes = values.view(f"V{values.itemsize * width}").ravel()
        _, firsts, leaf_of = np.unique(as_bytes, return_index=True, return_inverse=True)
        return values[firsts], leaf_of

    def _categorical_splits(self) -> Iterator[tuple[int, np.ndarray, bool, bool]]:
        """Each one's column and list, whether the listed go right, and whether NaN goes left."""
        names = ["split_index", "category_list_begin", "category_list_end"]
        names += ["category_list_right_child", "default_left"]
        for tree in self._trees:
            chosen = tree.get_field("node_type") == _CATEGORICAL
            if chosen.any():
                lists = tree.get_field("category_list").view(np.int32).astype(np.float64)
                held = (tree.get_field(name)[chosen].tolist() for name in names)
                for column, begin, end, right, left in zip(*held, strict=True):
                    yield column, lists[begin:end], bool(right), bool(left)


def _numbering(categories: np.ndarray | None) -> Part:
    if categories is None or not len(categories):
        return chain()
    return Lookup(categories, False, np.r_[np.arange(len(categories)), np.nan][:, None])


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """The float32 at or below each: it splits float32 values alike, in half the bytes."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
