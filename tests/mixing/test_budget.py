import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from sklearn.metrics import roc_auc_score

from starhull import InputError, frontier, star


def problem(seed, loss, n_candidates=8):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=200)
    noise = rng.normal(size=(200, n_candidates)) * rng.uniform(0.5, 1.2, n_candidates)
    costs = rng.integers(1, 10, n_candidates).astype(float)
    if loss == "log_loss":
        y = (rng.random(200) < 1 / (1 + np.exp(-2 * signal))).astype(int)
        return 1 / (1 + np.exp(-2 * (signal[:, None] + noise))), y, costs
    return signal[:, None] + noise, signal, costs


def lowest_on_segment(one, other, y, loss):
    def risk(step):
        return loss.value((1 - step) * one + step * other, y).mean()

    return min(risk(0.0), minimize_scalar(risk, bounds=(0, 1), options={"xatol": 1e-10}).fun)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "absolute_error"])
@pytest.mark.parametrize("seed", range(5))
def test_a_tight_budget_gives_the_best_star_that_fits(seed, loss):
    P, y, costs = problem(seed, loss)
    free = star(P, y, loss, costs=costs)
    limit = max(free.cost - 1, costs.min())
    mix = star(P, y, loss, costs=costs, latency_budget=limit)

    fitting = np.flatnonzero(costs <= limit)
    centres = [i for i in fitting if not any((free.risks < free.risks[i]) & (costs <= costs[i]))]
    expected = min(
        lowest_on_segment(P[:, i], P[:, j], y, free.loss)
        for i in centres
        for j in fitting
        if i == j or (costs[i] + costs[j] <= limit and free.risks[j] >= free.risks[i])
    )
    assert mix.cost == costs[mix.members].sum() <= limit
    assert mix.best == fitting[np.argmin(free.risks[fitting])]
    assert expected - 1e-7 <= mix.risk <= expected + 1e-7
    np.testing.assert_array_equal(mix.risks, free.risks)


def test_a_budget_that_the_star_fits_changes_nothing():
    P, y, costs = problem(0, "squared_error")
    free = star(P, y, "squared_error")
    mix = star(P, y, "squared_error", costs=costs, latency_budget=costs[free.members].sum())
    assert (mix.members, mix.risk, free.cost) == (free.members, free.risk, None)


def test_two_cheap_models_replace_a_winner_that_takes_the_whole_budget():
    held_out = {"dear": [0.5, 0.5], "low": [-1.0, -1.0], "high": [2.0, 2.0]}
    costs = pd.Series({"high": 0.2, "low": 0.1, "dear": 0.3})
    mix = star(held_out, [0.0, 0.0], "squared_error", costs=costs, latency_budget=0.3)
    assert (mix.members, mix.best) == (["low", "high"], "dear")
    assert mix.risk == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("max_models", [1, 3, 5, None])
def test_larger_mixtures_keep_to_the_budget(max_models):
    P, y, costs = problem(1, "squared_error", 20)
    options = {"loss": "squared_error", "costs": costs, "latency_budget": 14}
    mix, pair = star(P, y, max_models=max_models, **options), star(P, y, **options)
    assert costs[mix.members].sum() <= 14
    assert len(mix.members) <= (max_models or 20)
    assert (mix.risk < pair.risk) == (max_models != 1)
    assert mix.risk == pytest.approx(np.mean((mix.combine(P) - y) ** 2))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"costs": [2, 3], "latency_budget": 1}, "the cheapest costs 2"),
        ({"latency_budget": 1}, "needs costs"),
        ({"costs": [1, 1], "latency_budget": float("nan")}, "positive number"),
        ({"costs": {"a": 1}}, "lacks 'b'"),
        ({"costs": [1]}, "2 finite numbers"),
        ({"costs": [1, -1]}, "none negative"),
        ({"costs": ["slow", "fast"]}, "must be numbers"),
    ],
)
def test_bad_costs_are_named(options, words):
    with pytest.raises(InputError, match=words):
        star({"a": [0.0], "b": [2.0]}, [1.0], "squared_error", **options)


def test_a_mixture_that_loses_on_the_users_metric_gives_way_to_the_winner():
    y = [0, 0, 1, 1]
    held_out = {"ranks": [0.48, 0.49, 0.51, 0.52], "bold": [0.001, 0.99, 0.9, 0.999]}
    mixed = star(held_out, y)
    assert roc_auc_score(y, mixed.combine(held_out)) < roc_auc_score(y, held_out["ranks"])
    guarded = star(held_out, y, metric=roc_auc_score, costs=[1, 2])
    assert (guarded.members, guarded.risk, guarded.cost) == (["ranks"], mixed.risks[0], 1)

    def weighted_fit(y, prediction, sample_weight):
        return -np.average((prediction - y) ** 2, weights=sample_weight)

    assert len(star(held_out, y, sample_weight=[1] * 4, metric=weighted_fit).members) == 2


def test_the_frontier_trades_loss_for_cost():
    P, y, costs = problem(2, "squared_error", 12)
    points = frontier(P, y, costs, loss="squared_error")
    assert [point.max_models for point in points] == [1, 2, 3, 5, None]
    assert (np.diff([point.risk for point in points]) < 0).all()
    assert [point.cost for point in points] == [costs[p.mixture.members].sum() for p in points]
    assert repr(points).splitlines()[5].split()[0] == "any"
