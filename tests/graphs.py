"""A small graph for every kind of part, with rows that hold blanks and values on its edges."""

import numpy as np

from starhull import graph as g
from starhull.graph._numeric import _FUNCTIONS_BY_NAME
from tests.model.test_trees import random_trees

RNG = np.random.default_rng(0)
FIRST, CODES = g.Select([0]), g.Select([2])


def rows(count=300):
    """Two columns of numbers and one of codes."""
    rng = np.random.default_rng(1)
    matrix = np.column_stack([rng.normal(0, 2, (count, 2)), rng.integers(-1, 6, count)])
    matrix[::3, :2] = matrix[::3, :2].round()
    matrix[rng.random(matrix.shape) < 0.1] = np.nan
    return matrix


def symmetric_trees(n_trees=7, depth=3, n_outputs=2):
    """The first two columns are split by thresholds, and the third by sets."""
    rng = np.random.default_rng(2)
    edges = np.array([[-1, 0, 0.5, 2], [-2, 1, np.inf, np.inf], [0.5, 1.5, 2.5, 3.5]])
    features = rng.integers(3, size=(n_trees, depth))
    sides = np.arange(6) > rng.integers(1, 5, (n_trees, depth, 1))
    sides[..., 0] = rng.random(features.shape) < 0.5
    sides[features == 2] = rng.random((np.sum(features == 2), 6)) < 0.5
    leaves = rng.normal(size=(n_trees, 2**depth, n_outputs))
    return g.SymmetricTrees(edges, features, sides, leaves, rng.normal(size=n_outputs))


def affine(n_inputs, n_outputs):
    return g.Affine(RNG.normal(size=(n_inputs, n_outputs)), RNG.normal(size=n_outputs))


def spline(period=0.0, width=3):
    return g.Spline([-1, 0, 2], RNG.normal(size=(3, 4, width)), RNG.normal(size=width), period)


def lookup(categories, strict=False):
    return g.Lookup(np.array(categories), strict, RNG.normal(size=(len(categories) + 1, 3)))


FILLED = g.Impute([0.5, -1, 2])
ONE_HOT = g.OneHot([0, 1, 3, np.nan], False, [0, 1, -1, 2, 1])
EXPANDED = g.PerColumn((spline(), spline(), ONE_HOT))
DAYS = g.chain(FIRST, g.Rescale([30_000.37], [19_000]))
GRAPHS = {
    "affine twice": g.Chain((FILLED, affine(3, 5), g.Rescale([2] * 5, [0] * 5), affine(5, 2))),
    "affine of one": g.chain(FIRST, affine(1, 2)),
    "by precision": g.ByPrecision([0], g.Function("float32"), g.chain()),
    "clip": g.Clip([-1, -np.inf, 0], [1, 0, np.inf]),
    "constants": g.Concatenate((g.chain(g.COLUMN_OF_ONES, g.Function("exp")), FIRST)),
    "fill blanks": g.FillBlanks([1, np.nan, 3], [0, 0, 0], [0, 0, 0]),
    "folded tables": g.chain(EXPANDED, g.Standardize([0] * 9, [2] * 9), affine(9, 2)),
    "laplacian": g.chain(FILLED, g.Laplacian(RNG.normal(size=(4, 3))), affine(4, 1)),
    "lookup": g.chain(CODES, lookup([0, 1, 2, 3])),
    "lookup with gaps": g.chain(CODES, lookup([-1, 2, 4, np.nan])),
    "lookup of fractions": g.chain(FIRST, lookup([-1, 0.5, 2, 1e6, np.nan])),
    "lookup of blanks": g.chain(FIRST, lookup([np.nan])),
    "mix": g.Mix((FILLED, g.chain(FILLED, affine(3, 3))), [0.3, 0.7]),
    "network": g.chain(EXPANDED, g.relu_network([RNG.normal(size=s) for s in [(6, 10), (2, 7)]])),
    "per column": EXPANDED,
    "periodic spline": g.chain(FIRST, spline(3.0)),
    "product": g.Product((FIRST, CODES)),
    "radial basis": g.chain(FILLED, g.RadialBasis(RNG.normal(size=(4, 3)), 0.3)),
    "rank": g.chain(FIRST, g.Rank([-2, 0, 0, 1, 3], np.linspace(0, 1, 5), 0.0)),
    "rank with a margin": g.chain(FIRST, g.Rank([-2, -2, 0, 1, 3], np.linspace(0, 1, 5), 1e-7)),
    "standardize": g.Standardize([1, 0, -2], [2, 1, 0.3]),
    "symmetric trees": symmetric_trees(),
    "trees": random_trees(0),
    "with offset": g.WithOffset((g.chain(affine(4, 1)),)),
    "within": g.Within([-1, -np.inf, 0], [1, 0, 3]),
    **{name: g.chain(DAYS, g.DatePart(name)) for name in g.DATE_PARTS},
    **{
        name: g.chain(g.Rescale([0.21, 1.3, 0.1], [0.3, 0, 0.05]), g.Function(name))
        for name in _FUNCTIONS_BY_NAME
    },
}
STRICT = g.chain(CODES, lookup([0, 1, 2, 3, np.nan], strict=True), g.Function("is_missing"))
