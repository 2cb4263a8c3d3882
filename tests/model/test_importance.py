import numpy as np
import pytest

from starhull.losses import Target
from starhull.model import RowSample, measure_importance
from starhull.model.explain import _importance
from starhull.tables import Dataset


def measure(X, y, predict, names=None, weights=None, seconds=1e6):
    sample = RowSample.of(Dataset(X, Target(y, None, weights)))
    names = names or [f"x{place}" for place in range(X.shape[1])]

    def rise(before, after, rows):
        return (after - sample.y[rows]) ** 2 - (before - sample.y[rows]) ** 2

    return measure_importance(predict, rise, sample.X, sample.weights, names, seconds)


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape)


def test_a_shuffled_column_costs_twice_the_variance_of_its_term():
    X, slopes = normal(2000, 3), np.array([1.0, 3.0, 0.0])
    measured = measure(X, X @ slopes, lambda rows: rows @ slopes)
    assert [rise.name for rise in measured.rises] == ["x1", "x0", "x2"]
    for rise, expected in zip(measured.rises, [18, 2, 0], strict=True):
        assert abs(rise.mean - expected) <= 4 * rise.error <= 0.15 * expected


def test_features_of_one_column_move_together():
    X = normal(200, 2)[:, [0, 0, 1]]
    measured = measure(X, X[:, 2], lambda r: r[:, 0] - r[:, 1] + r[:, 2], ["day", "day", "x"])
    assert [rise.name for rise in measured.rises] == ["x", "day"]
    assert measured.rises[1].mean == 0


def test_rows_count_by_their_weights():
    X = np.column_stack([np.arange(1000) % 2, normal(1000, 2)])

    def predict(rows):
        return np.where(rows[:, 0], rows[:, 1], rows[:, 2])

    rises = measure(X, predict(X), predict, weights=1 + 99 * X[:, 0]).rises
    means = {rise.name: rise.mean for rise in rises}
    assert means["x1"] / means["x2"] == pytest.approx(100, rel=0.3)


def test_a_wide_table_is_searched_in_few_trials():
    X, calls = normal(128, 5000), []

    def predict(rows):
        calls.append(len(rows))
        return rows[:, [4321, 7, 2500]] @ [4.0, 2.0, 1.0]

    measured = measure(X, predict(X), predict)
    assert [rise.name for rise in measured.rises[:3]] == ["x4321", "x7", "x2500"]
    assert (measured.in_blocks, measured.ran_out, measured.n_columns) == (True, False, 5000)
    assert len(calls) < 100


def test_a_slow_model_gets_fewer_rows_and_stops_in_time(monkeypatch):
    X, now = normal(3000, 40), [0]
    monkeypatch.setattr(_importance, "monotonic", lambda: now[0])

    def predict(rows):
        now[0] += 1
        return rows[:, 0]

    measured = measure(X, X[:, 0], predict, seconds=10)
    assert (now[0], measured.ran_out, measured.n_rows) == (10, True, 64)


def test_one_stall_costs_no_rows(monkeypatch):
    X, calls = normal(3000, 4), []
    monkeypatch.setattr(_importance, "monotonic", lambda: 2.0 * (len(calls) > 1))

    def predict(rows):
        calls.append(len(rows))
        return rows[:, 0]

    assert measure(X, X[:, 0], predict, seconds=10).n_rows == 3000


def test_a_sample_takes_whole_rows_from_any_batches():
    X = np.arange(10_000.0)[:, None]
    sample = RowSample(Target(X[:, 0], None, X[:, 0] % 2), 1)
    assert sum(map(len, sample.fill_from(np.array_split(X, 7)))) == len(X)
    assert len(set(sample.y)) == 4096
    assert (sample.X[:, 0] == sample.y).all()
    assert (sample.y % 2 == 1).all()
