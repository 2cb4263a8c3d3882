"""Each numeric piece of the learners, against a slow twin or an outside oracle."""

from itertools import product

import cvxpy
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.linear_model import BayesianRidge

from starhull.fitting.learners import _kernel, _marginal_likelihood, _tree_kernels
from starhull.graph import Laplacian, SymmetricTrees, find_bins


def score_of_split(leaf, moments, ridge):
    sums = [moments[leaf == value].sum(axis=0) for value in np.unique(leaf)]
    return sum((gradients**2 / (hessians + ridge)).sum() for gradients, hessians in sums)


def pack(gradients, hessians):
    return np.ascontiguousarray(np.asarray(gradients, np.int64) * 2**32 + hessians)


def test_a_packed_sample_sums_as_its_weighted_rows_do():
    rng = np.random.default_rng(0)
    draws, chances = rng.random(500, np.float32), rng.uniform(0.2, 0.6, 500)
    gradients, hessians = rng.normal(size=(500, 2)) * 1e-9, rng.random((500, 2)) * 1e9
    rows, others, packed, l2 = _tree_kernels.sample_and_pack(
        draws, chances, 0.3, gradients, hessians, 4e9
    )
    np.testing.assert_array_equal(rows, np.flatnonzero(draws < chances))
    assert len(np.setdiff1d(others, rows)) == len(others) > 100
    factors, (upper, lower) = 0.3 / chances[rows], np.divmod(packed, 2**32)
    np.testing.assert_allclose(lower / l2, hessians[rows].T * factors / 4e9, atol=1e-6)
    expected = gradients[rows].T * factors
    np.testing.assert_allclose(upper / 2**30, expected / np.abs(expected).sum(), atol=1e-9)


@pytest.mark.parametrize("n_scores", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_with_a_cut_at_every_bin_each_level_takes_the_best_split(seed, n_scores):
    rng = np.random.default_rng(seed)
    bins = rng.integers(0, 7, (4, 300)).astype(np.uint8)
    rows = np.sort(rng.choice(300, 200, replace=False)).astype(np.uint32)
    moments = np.stack(
        [rng.integers(-999, 999, (200, n_scores)), rng.integers(9, 99, (200, n_scores))], 1
    )
    offered, luck = np.tile(np.arange(4), (3, 1)), rng.random((3, 4, 2))
    features, goes_right = np.zeros(3, np.int32), np.zeros((3, 7), np.uint8)
    columns = (bins, np.full(4, 7), np.zeros(4, bool), np.zeros(4, np.int8), offered, luck)
    _tree_kernels.choose_splits(
        *columns,
        rows,
        pack(*moments.transpose(1, 2, 0)),
        rows[:0],
        np.zeros(300),
        32,
        2.0,
        features,
        goes_right,
    )

    leaf = np.zeros(200, int)
    for level in range(3):
        options = [
            np.where(bins[j, rows] == 0, luck[level, j, 0] >= 0.5, bins[j, rows] > cut)
            for j, cut in product(range(4), range(7))
        ]
        best = max(score_of_split(2 * leaf + right, moments, 2.0) for right in options)
        leaf = 2 * leaf + goes_right[level, bins[features[level], rows]]
        assert score_of_split(leaf, moments, 2.0) == pytest.approx(best, rel=1e-5)


def test_categories_are_grouped_by_the_slopes_of_spare_rows():
    bins = np.tile(np.arange(9, dtype=np.uint8), (1, 40))
    gradients = np.isin(bins[0], [1, 4, 8]) * 2.0 - 1
    rows, spare = np.split(np.arange(360, dtype=np.uint32), 2)
    features, goes_right = np.zeros(1, np.int32), np.zeros((1, 9), np.uint8)
    gradients += bins[0] * 1e-3
    moments = pack(1000 * gradients[None, rows], 1)
    columns = (
        bins,
        np.array([9]),
        np.ones(1, bool),
        np.zeros(1, np.int8),
        np.zeros((1, 1), int),
        np.full((1, 1, 2), 0.2),
    )
    _tree_kernels.choose_splits(
        *columns, rows, moments, spare, gradients, 32, 1.0, features, goes_right
    )
    assert np.flatnonzero(goes_right[0]).tolist() == [1, 4, 8]


def test_leaves_are_shrunken_newton_steps_of_the_training_rows():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 2, (2, 50)).astype(np.uint8)
    gradients, hessians, scores = rng.normal(size=(40, 2)), rng.random((40, 2)), np.zeros((50, 2))
    tree = np.array([1, 0], np.int32), np.array([[0, 1], [0, 1]], np.uint8)
    leaves = _tree_kernels.add_tree(
        bins, *tree, np.zeros(2, np.int8), gradients, hessians, 3.0, 0.1, 0.4, scores
    )
    leaf = 2 * bins[1] + bins[0]
    for value in range(4):
        in_leaf = leaf[:40] == value
        step = -gradients[in_leaf].sum(axis=0) / (hessians[in_leaf].sum(axis=0) + 3)
        np.testing.assert_allclose(leaves[value], 0.1 * step.clip(-0.4, 0.4))
    np.testing.assert_array_equal(scores, leaves[leaf])


@pytest.mark.parametrize("directions", [(1, 0, -1), (1, 1, 1, -1), (0, -1)])
def test_monotone_leaves_obey_exactly_and_are_near_the_best_that_do(directions):
    rng, depth = np.random.default_rng(0), len(directions)
    given, weights = rng.normal(size=2**depth), rng.uniform(1, 5, 2**depth)
    values = given.copy()
    _tree_kernels.make_monotone(values, weights, np.array(directions, np.int8))
    cube = np.eye(2**depth).reshape(*[2] * depth, -1)
    rises = np.vstack(
        [d * np.diff(cube, axis=a).reshape(-1, 2**depth) for a, d in enumerate(directions)]
    )
    assert (rises @ values >= 0).all()
    best = cvxpy.Variable(2**depth)
    problem = cvxpy.Problem(cvxpy.Minimize(weights @ (best - given) ** 2), [rises @ best >= 0])
    problem.solve(solver="CLARABEL")
    np.testing.assert_allclose(values, best.value, atol=1e-3)


@pytest.mark.parametrize("direction", [-1, 1])
def test_a_split_against_its_direction_scores_as_no_split(direction):
    # The gradient falls from the left slot to the right, so the value would rise.
    scores = np.zeros(1)
    _tree_kernels.add_split_scores(pack([6, -2], [2, 4]), 1, 1.0, direction, scores)
    assert scores.item() == pytest.approx(36 / 3 + 4 / 5 if direction > 0 else 16 / 8)


@pytest.mark.parametrize(("n_rows", "n_scores"), [(0, 1), (1, 1), (70, 1), (70, 3)])
def test_both_sums_of_symmetric_trees_match_a_walk_row_by_row(n_rows, n_scores):
    rng = np.random.default_rng(1)
    edges = np.array([[-1.0, 0.0, 1.0], [0.5, np.inf, np.inf]])
    features, sides = rng.integers(0, 2, (40, 3)), rng.random((40, 3, 5)) < 0.5
    leaves, bias = rng.normal(size=(40, 8, n_scores)), rng.normal(size=n_scores)
    trees = SymmetricTrees(edges, features, sides, leaves, bias)
    rows = rng.choice([-np.inf, -1, -0.5, 0, 0.5, 2, np.inf, np.nan], (n_rows, 2))

    expected = np.tile(bias, (n_rows, 1))
    for (number, row), tree in product(enumerate(rows), range(40)):
        bins = [0 if np.isnan(row[j]) else 1 + sum(edges[j] < row[j]) for j in features[tree]]
        bits = "".join(str(int(sides[tree, level, bins[level]])) for level in range(3))
        expected[number] += leaves[tree, int(bits, 2)]
    np.testing.assert_array_equal(trees.sum_in_numpy(rows), expected)
    np.testing.assert_array_equal(trees.scan(rows), expected)


def test_the_last_of_the_most_bins_fits_a_byte():
    assert find_bins(np.array([[1e9]]), np.arange(254.0)[None]).item() == 255


def test_the_laplacian_is_a_power_of_the_distance():
    rows, centres = np.split(np.random.default_rng(0).normal(size=(9, 3)), [5])
    expected = (1 + np.sqrt(cdist(rows, centres) ** 2 + 1e-3) / 4) ** -4
    np.testing.assert_allclose(Laplacian(centres)(rows), expected)


@pytest.mark.parametrize("shape", [_kernel._gaussian, _kernel._laplacian], ids=["gauss", "laplace"])
def test_the_slopes_are_those_of_the_gaussian_likelihood(shape):
    rng = np.random.default_rng(0)
    coordinates, additive, targets = np.split(rng.normal(size=(15, 8)), [4, 6], axis=1)
    column_of, logs = np.array([0, 1, 1, 2]), rng.normal(size=6) / 2

    def minus_log_evidence(logs):
        scaled, (kernel, linear, noise) = coordinates * np.exp(logs[column_of]), np.exp(logs[3:])
        covariance = kernel * shape(cdist(scaled, scaled) ** 2)[0] + linear * additive @ additive.T
        law = multivariate_normal(cov=covariance + (noise + 1e-6) * np.eye(15))
        return -law.logpdf(targets.T).sum() / targets.size

    gradient = _marginal_likelihood.negative_log_likelihood_gradient(
        logs, coordinates, column_of, additive, targets, shape
    )
    np.testing.assert_allclose(gradient, approx_fprime(logs, minus_log_evidence), atol=1e-5)


def test_one_term_has_the_variances_of_bayesian_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 10))
    y = X @ rng.normal(size=10) * 0.2 + rng.normal(size=80) * 0.7
    (variance,), noise = _marginal_likelihood.term_variances(
        X, y[:, None], np.zeros(10, int), np.zeros(1, int)
    )
    oracle = BayesianRidge(fit_intercept=False, tol=1e-10).fit(X, y)
    assert (variance, noise) == pytest.approx((1 / oracle.lambda_, 1 / oracle.alpha_), rel=1e-3)
