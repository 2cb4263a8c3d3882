import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from starhull import ModelFileError
from starhull.graph import Affine, Chain, RadialBasis, Trees
from starhull.model import EstimatorDocument, Predictor


def random_trees(seed):
    """Nine trees over two columns of numbers and one of four categories."""
    random = np.random.default_rng(seed)
    children = []

    def grow(depth):
        if depth == 0 or random.random() < 0.2:
            return ~int(random.integers(10))
        children.append([grow(depth - 1), grow(depth - 1)])
        return len(children) - 1

    roots = [grow(depth) for depth in range(9)]
    features = random.integers(3, size=len(children))
    return Trees(
        n_categories=[0, 0, 4],
        roots=roots,
        outputs=random.integers(2, size=9),
        features=features,
        thresholds=np.where(
            features == 2, np.nan, random.choice([-1, 0, 1, np.inf], len(features))
        ),
        offsets=random.integers(16, size=len(children)),
        children=children,
        goes_right=random.random(20) < 0.5,
        leaves=random.normal(size=(10, 2)),
        bias=random.normal(size=3),
    )


def walk_by_the_definition(trees, row):
    total = trees.bias.copy()
    for node, output in zip(trees.roots, trees.outputs, strict=True):
        while node >= 0:
            column, threshold = trees.features[node], trees.thresholds[node]
            x = row[column]
            right = x > threshold
            if np.isnan(x) or np.isnan(threshold):
                code = 1 + int(x) if 0 <= x < trees.n_categories[column] else 0
                right = trees.goes_right[trees.offsets[node] + code]
            node = trees.children[node, int(right)]
        total[output : output + 2] += trees.leaves[~node]
    return total


@pytest.mark.parametrize("seed", range(4))
def test_both_walks_give_the_bits_of_the_definition(seed, monkeypatch):
    trees = random_trees(seed)
    assert trees.output_width(3) == 3
    values = [-np.inf, -1, -0.5, 0, 1, 2, 3, 4, 1e300, np.inf, np.nan]
    rows = np.asfortranarray(np.random.default_rng(seed).choice(values, (9000, 3)))
    outputs = trees.walk_in_numpy(rows)
    np.testing.assert_array_equal(
        outputs[::40], [walk_by_the_definition(trees, r) for r in rows[::40]]
    )
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        np.testing.assert_array_equal(trees.walk_in_kernel(rows), outputs)
        np.testing.assert_array_equal(trees.scan(rows), outputs)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("n_categories", -1),
        ("n_categories", 2**31 - 1),
        ("roots", -11),
        ("roots", 0),
        ("outputs", 2),
        ("features", 3),
        ("features", -1),
        ("offsets", 20),
        ("offsets", -1),
        ("children", 10**6),
        ("children", -11),
    ],
)
def test_an_index_out_of_range_is_refused(field, value):
    trees = random_trees(0)
    changed = getattr(trees, field).copy()
    changed[0] = value
    with pytest.raises(ModelFileError, match="in Trees"):
        replace(trees, **{field: changed}).output_width(3)


def test_a_cycle_is_refused():
    trees = random_trees(0)
    children = trees.children.copy()
    root = trees.roots.max()
    children[root, 0] = root
    with pytest.raises(ModelFileError, match="do not form trees"):
        replace(trees, children=children).output_width(3)


def test_memory_does_not_follow_the_widest_step():
    n_rows, n_centers = 30_000, 1000
    steps = (RadialBasis(np.zeros((n_centers, 1)), 1.0), Affine(np.ones((n_centers, 1)), [0.0]))
    rows = np.linspace(0, 1, n_rows)[:, None]
    tracemalloc.start()
    outputs = Predictor(
        EstimatorDocument(
            root=Chain(steps),
            method="predict",
            n_features=1,
            labels=None,
            feature_names=None,
            text_columns=[],
        )
    ).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(outputs, n_centers * np.exp(-(rows[:, 0] ** 2)))
    assert peak < 8 * n_rows * n_centers / 5


def test_a_scan_of_more_thresholds_than_a_byte_holds_gives_the_same_bits():
    from sklearn.ensemble import ExtraTreesRegressor

    from starhull.convert import export
    from starhull.graph import parts_of

    X = np.random.default_rng(0).normal(size=(3000, 2))
    for n_leaves, is_scanned in ((256, True), (257, False)):
        forest = ExtraTreesRegressor(5, max_leaf_nodes=n_leaves, random_state=0).fit(
            X, X.prod(axis=1)
        )
        [trees] = (
            part for part in parts_of(export(forest).document.root) if isinstance(part, Trees)
        )
        rows = np.vstack([X, np.column_stack([trees.thresholds] * 2), [[np.nan, np.inf]]])
        assert (trees.scan is not None) == is_scanned
        np.testing.assert_array_equal((trees.scan or trees)(rows), trees.walk_in_numpy(rows))
