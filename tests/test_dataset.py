import pickle

import numpy as np

from starhull.tables import BLANK_ROW
from tests.tabular import dataset

X = np.array([[0.5, 2, np.nan], [np.nan, np.nan, 70_000], [1e300, 0, 3], [-1, 1, 0]])


def test_subsets_are_views_that_read_as_the_matrix_does():
    data = dataset(X, np.arange(4.0), [0, 3, 70_001], groups=np.array([7, 8, 9, 9]))
    subset = data.take(np.array([3, 1, 0])).take(np.array([1, 2]))
    assert subset.features is data.features
    np.testing.assert_array_equal(subset.matrix(), X[[1, 0]])
    assert (subset.target.y.tolist(), subset.target.groups.tolist()) == ([1, 0], [8, 7])
    with_blank = subset.columns.take(np.array([BLANK_ROW, 1]))
    for feature in range(3):
        np.testing.assert_array_equal(with_blank.column(feature), [np.nan, X[0, feature]])
    np.testing.assert_array_equal(data.matrix(), X)


def test_a_worker_keeps_its_own_cache_of_the_latest_table():
    first, second = (dataset(X, np.arange(4.0)).columns for _ in range(2))

    def in_worker(columns, value):
        return pickle.loads(pickle.dumps(columns)).cached("bins", lambda: value)

    assert first.cached("bins", lambda: "here") == "here"
    assert [in_worker(first, 1), in_worker(first, 2), in_worker(first.take(np.arange(2)), 3)] == [
        1,
        1,
        3,
    ]
    assert [in_worker(second, 4), in_worker(first, 5)] == [4, 5]
