"""The background stands for the whole table, whatever its weights and order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import starhull
from starhull import InputError
from tests.worlds import fit, loans

LINE = [("line", LinearRegression())]


def spending(n):
    """Large spenders are oversampled, and weigh little."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"visits": rng.lognormal(size=n), "age": rng.uniform(20, 80, n)})
    table["w"] = np.where(table.visits > 1, 1.0, 30.0)
    return table.assign(y=100 * table.visits + table.age + rng.normal(size=n))


@pytest.mark.parametrize(("n", "tolerance"), [(40, 1e-9), (2000, 1e-5), (20_000, 0.02)])
def test_the_baseline_is_the_weighted_mean_prediction(n, tolerance, tmp_path):
    table = spending(n)
    fit(table, weight="w", estimators=LINE).save(tmp_path / "m")
    model = starhull.load(tmp_path / "m")
    predictions = model.predict(table).prediction
    mean = np.average(predictions, weights=table.w)
    for background in (None, table):
        reasons = model.explain(table[:5], background=background)
        assert reasons.baseline[0] == pytest.approx(mean, rel=tolerance)
        np.testing.assert_allclose(
            reasons[["baseline", "visits", "age"]].sum(axis=1), predictions[:5]
        )
        assert reasons.age[0] == pytest.approx(
            table.age[0] - np.average(table.age, weights=table.w), abs=0.5
        )
    unweighted = model.explain(table[:1], background=table.drop(columns="w"))
    assert unweighted.baseline[0] == pytest.approx(predictions.mean(), rel=tolerance)
    with pytest.raises(InputError, match="Row 3 of the background has no 'w'"):
        model.explain(table[:1], background=table.assign(w=table.w.mask(table.index == 2)))


def test_a_background_table_counts_the_same_in_any_order():
    table = pd.read_csv("examples/credit.csv")
    model = starhull.fit_table(table, "Status", family="additive", n_jobs=1)
    given, shuffled, trimmed = (
        model.explain(table[:200], positive="bad", top=1, background=rows)
        for rows in (table, table.sample(frac=1, random_state=0), table[1:])
    )
    pd.testing.assert_frame_equal(given, shuffled)
    kept = model.explain(table[:200], positive="bad", top=1)
    assert kept.baseline[0] == pytest.approx(model.predict(table).p_bad.mean(), abs=1e-5)
    for other in (kept, trimmed):
        assert (other.reason_1 == given.reason_1).mean() > 0.93


def test_the_error_allows_for_the_background():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "c"])
    tree = [("tree", DecisionTreeRegressor(max_depth=6, random_state=0))]
    model = fit(table.assign(y=table.a * table.b + table.c), estimators=tree)
    draws = [model.explain(table[:30], background=table[start::2][start:]) for start in range(8)]
    spread = np.std([draw[["a", "b", "c"]] for draw in draws], axis=0, ddof=1).max(axis=1).mean()
    assert 0.8 * spread < np.mean([draw.std_error for draw in draws]) < 2.5 * spread
    assert "std_error" not in model.explain(table[:3], background=table[:50])


def test_a_saved_positive_class_is_the_one_explained():
    model, rows = (
        fit(loans(400), family="linear", positive="bad", false_negative_cost=8),
        loans(50, 1),
    )
    reasons = model.explain(rows)
    assert (set(reasons["class"]), set(reasons.prediction)) == ({"bad"}, {"bad", "good"})
    assert set(model.explain(rows, positive="good")["class"]) == {"good"}


@pytest.mark.parametrize("n_rows", [1, 3, 9, 500])
def test_any_number_of_rows_adds_up(n_rows):
    table = spending(700).drop(columns="w")
    reasons = fit(table, estimators=LINE, background_rows=n_rows).explain(table[:3])
    np.testing.assert_allclose(
        reasons[["baseline", "visits", "age"]].sum(axis=1), reasons.prediction
    )
