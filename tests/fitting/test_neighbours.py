"""The correction from near rows, its metric, and the groups that stand for the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from starhull.fitting.learners._boosting import Boosting
from starhull.fitting.learners._microaggregation import near_groups
from starhull.fitting.learners._neighbours import NeighbourBoosting, error_gradient
from starhull.graph import Laplacian
from tests.tabular import fit_alone

SETTINGS = {"depth": 3, "learning_rate": 0.2, "max_iter": 100}


def places(n_rows, seed):
    """The target varies finely over a map, and three other columns say nothing."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((n_rows, 5)), columns=["north", "east", "a", "b", "c"])
    waves = np.sin(12 * (table.north + table.east)) * np.sin(12 * (table.north - table.east))
    return table.assign(y=waves + table.north + table.east + 0.1 * rng.normal(size=n_rows))


@pytest.mark.usefixtures("two_folds")
def test_near_rows_find_what_small_trees_miss_as_means_and_as_they_are():
    train, test = places(2000, 0), places(1000, 1)
    trees, means, rows = (
        fit_alone(kind(**SETTINGS), train, independent=True, keep_rows=keep).evaluate(test).loss
        for kind, keep in [(Boosting, False), (NeighbourBoosting, False), (NeighbourBoosting, True)]
    )
    assert max(rows, means) < 0.8 * trees


def test_the_metric_follows_the_gradient_of_the_left_out_error():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(40, 3)), rng.normal(size=(40, 2))

    def half_error(logs):
        scaled = points * np.exp(logs[:-1])
        weights = Laplacian(scaled)(scaled) ** 4 * (1 - np.eye(40))
        means = weights @ targets / (weights.sum(axis=1, keepdims=True) + np.exp(logs[-1]))
        return np.square(means - targets).sum(axis=1).mean() / 2

    expected = approx_fprime(np.log([1, 1, 1, 0.05]), half_error)
    np.testing.assert_allclose(
        np.append(*error_gradient(points, targets, 0.05)[1:]), expected, 1e-4
    )


@pytest.mark.parametrize("n_rows", [7, 500, 7000])
def test_groups_share_no_row_and_are_about_as_tight_as_nearest_neighbours(n_rows):
    rows = np.random.default_rng(0).normal(size=(n_rows, 3))
    groups = near_groups(rows, 3)
    assert len(np.unique(groups)) == groups.size > n_rows - 3
    within = np.linalg.norm(rows[groups[:, 0]] - rows[groups[:, 1]], axis=1)
    third_nearest = np.sort(cdist(rows[:500], rows), axis=1)[:, 3]
    assert np.median(within) < 1.5 * np.median(third_nearest)
