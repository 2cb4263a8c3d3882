"""Time limits and latency budgets, on a clock that only the candidates move."""

import numpy as np
import pytest

from starhull import InputError, StarhullWarning, StarRegressor
from tests.estimators.doubles import Column, columns, noisy_copies
from tests.internals import use_clock

NOW = [0.0]


class Slow(Column):
    def __init__(self, index=0, most_rows=np.inf, seconds=1.0, predict_seconds=0.0):
        super().__init__(index, most_rows)
        self.seconds = seconds
        self.predict_seconds = predict_seconds

    def fit(self, X, y):
        NOW[0] += self.seconds
        return super().fit(X, y)

    def predict(self, X):
        NOW[0] += self.predict_seconds * len(X)
        return super().predict(X)


@pytest.fixture(autouse=True)
def own_clock(monkeypatch):
    NOW[0] = 0.0
    use_clock(monkeypatch, lambda: NOW[0])


def fit_within(limit, candidates, **options):
    model = StarRegressor(list(candidates.items()), time_limit=limit, **options)
    with pytest.warns(StarhullWarning, match="time limit"):
        model.fit(*noisy_copies())
    return sorted(entry.name for entry in model.leaderboard_ if entry.failure is None)


def test_the_limit_leaves_time_for_the_refits():
    assert fit_within(16, {"a": Slow(0), "b": Slow(1), "c": Slow(2)}) == ["a", "b"]
    assert NOW[0] == 12


def test_a_candidate_that_proves_slow_gives_way_to_the_next():
    assert fit_within(25, {"a": Slow(0), "slow": Slow(1, seconds=8), "c": Slow(1)}) == ["a", "c"]
    assert NOW[0] == 20


def test_one_candidate_is_always_completed():
    assert fit_within(0.1, {"broken": Slow(most_rows=1), "b": Slow(1), "c": Slow(2)}) == ["b"]


def test_a_rerun_with_a_cache_goes_on_where_time_ran_out(tmp_path):
    candidates = {name: Slow(seconds=1 + index / 100) for index, name in enumerate("abcde")}
    assert fit_within(16, candidates, cache=tmp_path) == ["a", "b"]
    assert fit_within(16, candidates, cache=tmp_path) == ["a", "b", "c", "d"]


def test_ample_time_changes_nothing():
    limited, free = (
        StarRegressor(columns(3), time_limit=limit).fit(*noisy_copies()) for limit in (9, None)
    )
    assert limited.leaderboard_ == free.leaderboard_


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "1h"])
def test_a_limit_is_a_positive_number(limit):
    with pytest.raises(InputError, match="positive number of seconds"):
        StarRegressor(columns(1), time_limit=limit).fit(*noisy_copies())


def test_costs_are_measured_unless_given():
    seconds = {"a": 1.0, "b": 5.0, "c": 2.0}
    candidates = [(name, Slow(i, predict_seconds=seconds[name])) for i, name in enumerate(seconds)]
    X, y = noisy_copies(scales=(0.5, 0.6, 0.9))
    model = StarRegressor(candidates, latency_budget=3, keep_predictions=True).fit(X, y)
    assert (model.mixture_.members, model.mixture_.cost) == (["a", "c"], 3)
    assert [point.cost for point in model.frontier()] == [1, 6, 8, 8, 8]
    model.set_params(costs={"a": 1, "b": 1, "c": 9}).fit(X, y)
    assert (model.mixture_.members, model.mixture_.cost) == (["a", "b"], 2)


def test_bad_costs_are_refused_before_any_fit():
    with pytest.raises(InputError, match="lacks 'a'"):
        StarRegressor([("a", Slow())], costs={"b": 1}).fit(*noisy_copies())
    assert NOW[0] == 0
