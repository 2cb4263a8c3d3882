import warnings
from collections import namedtuple

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

from starhull import InputError, StarhullWarning, fit_table

Split = namedtuple("Split", "train test")


def fit_and_watch(y, classify, groups=None, times=None, seed=0):
    """The summary, and the rows on each side of each split, as an estimator sees them."""
    splits = []

    class Spy(DummyClassifier if classify else DummyRegressor):
        def fit(self, X, y):
            self.rows_ = np.sort(X[:, 0]).astype(int)
            return super().fit(X, y)

        def _watch(self, X):
            if len(self.rows_) < len(y) and len(self.rows_) + len(X) <= len(y):
                splits.append(Split(self.rows_, np.sort(X[:, 0]).astype(int)))

        def predict(self, X):
            self._watch(X)
            return np.zeros(len(X))

        def predict_proba(self, X):
            self._watch(X)
            return super().predict_proba(X)

    columns = {"row": np.arange(len(y)) + 0.5, "y": y, "shop": groups, "day": times}
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):
        summary = fit_table(
            {name: values for name, values in columns.items() if values is not None},
            "y",
            task="classification" if classify else "regression",
            group=None if groups is None else "shop",
            time=None if times is None else "day",
            independent=True,
            estimators=[("spy", Spy())],
            random_state=seed,
            background_rows=0,
            n_jobs=1,
        ).summary
    return summary, splits[-summary.n_folds :]


def plan(*arguments, **keywords):
    return fit_and_watch(*arguments, **keywords)[1]


def test_folds_share_out_every_row_and_every_class():
    y = np.repeat([0, 1, 2], [41, 10, 2])
    folds = plan(y, True)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    for train, test in folds:
        assert not set(train) & set(test)
        assert set(y[train]) == {0, 1, 2}
        assert np.count_nonzero(y[test] == 1) == 2


@pytest.mark.parametrize(
    ("n_rows", "n_splits", "n_held"),
    [(6000, 5, 6000), (6250, 4, 5000), (24_990, 2, 9996), (25_000, 1, 5000), (300_000, 1, 15_000)],
)
def test_long_tables_get_fewer_splits(n_rows, n_splits, n_held):
    y = (np.arange(n_rows) % 10 == 0).astype(int)
    summary, splits = fit_and_watch(y, True)
    assert (len(splits), sum(len(test) for _, test in splits)) == (n_splits, n_held)
    assert all(len(train) + len(test) == n_rows for train, test in splits)
    assert y[splits[0][1]].mean() == pytest.approx(0.1, abs=1e-3)
    [words] = [note for note in summary.notes if note.startswith("Validated on")]
    assert ("one split" in words, "every row" in words) == (n_splits == 1, n_held == n_rows)


@pytest.mark.parametrize("kind", ["groups", "times", "both"])
@pytest.mark.parametrize(("n_rows", "n_values"), [(40, 6), (900, 70), (400_000, 5), (400_000, 900)])
def test_no_split_leaks(kind, n_rows, n_values):
    rng = np.random.default_rng(0)
    values, y = rng.integers(n_values, size=n_rows), rng.normal(size=n_rows)
    groups = None if kind == "times" else 3 * values
    times = None if kind == "groups" else values + rng.integers(2, size=n_rows) / 1.0
    splits = plan(y, False, groups, times)
    held = np.concatenate([test for _, test in splits])
    assert len(np.unique(held)) == len(held) <= 50_000
    for train, test in splits:
        assert groups is None or not np.isin(groups[test], groups[train]).any()
        assert times is None or times[train].max() < times[test].min()
    assert groups is None or len(np.unique(groups[held])) > 1


def test_a_long_series_is_judged_on_its_latest_rows():
    times = np.arange(400_000.0)
    splits = plan(times, False, times=times)
    assert [test[0] - train[-1] for train, test in splits] == [1, 1, 1]
    assert splits[0].test[-1] == 399_999


def test_the_groups_of_a_rare_class_are_spread_over_the_folds():
    groups = np.arange(200) // 4
    y = np.isin(np.arange(200), [0, 20, 40, 60, 80]).astype(int)
    for seed in range(5):
        assert [y[test].sum() for _, test in plan(y, True, groups, seed=seed)] == [1] * 5


def test_a_past_with_one_class_is_not_trained_on():
    y = np.array([0] * 25 + [0, 1] * 17 + [1])
    splits = plan(y, True, times=np.arange(60.0))
    assert [len(train) for train, _ in splits] == [50, 40, 30]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"groups": np.zeros(20, int)}, "Too few groups"),
        ({"times": np.zeros(20)}, "two different values"),
        ({"times": np.arange(20.0) % 2}, "nothing to learn"),
        ({"groups": np.arange(20) % 2, "times": np.arange(20.0)}, "leave out `group`"),
    ],
    ids=["groups", "times", "past", "panel"],
)
def test_refusals(rows, message):
    with pytest.raises(InputError, match=message):
        plan(np.arange(20) % 2, True, **rows)
