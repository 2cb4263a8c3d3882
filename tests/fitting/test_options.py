"""Weights, groups, time, logarithms, metrics, budgets and thresholds, from table to saved model."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge

import starhull
from starhull import InputError, StarhullWarning, fit_table
from tests.fitting.test_holdout import (
    CLASSIFIERS,
    REGRESSORS,
    arrays,
    assert_same,
    labels,
    numbers,
    reloaded,
)
from tests.tabular import ALLOW_UNSAVABLE

RIDGE = [("ridge", Ridge())]


class Spy(RegressorMixin, BaseEstimator):
    """Predicts the first column, and records the last one's values on both sides of each fit."""

    sides = None

    def fit(self, X, y):
        self.seen_ = X[:, -1]
        return self

    def predict(self, X):
        Spy.sides.append((self.seen_, X[:, -1]))
        return X[:, 0]


@pytest.fixture
def sides(monkeypatch):
    monkeypatch.setattr(Spy, "sides", [])
    return Spy.sides


def test_weights_reach_the_fit_and_every_score(tmp_path):
    table, fresh = (numbers(seed=s).assign(w=np.arange(150) % 4) for s in (0, 1))
    model = fit_table(table, "y", weight="w", estimators=REGRESSORS, test=fresh)
    assert [feature.name for feature in model.schema.features] == ["a", "b"]
    assert "Left out 38 of 150 rows: their weight is 0." in model.summary.notes
    table, scored = table[table.w > 0], fresh[fresh.w > 0]
    variance = np.cov(table.y, aweights=table.w, ddof=0)
    assert model.summary.constant_loss == pytest.approx(variance)
    alone = fit_table(table, "y", weight="w", estimators=RIDGE).predict(fresh[["a", "b"]])
    expected = Ridge().fit(*arrays(table), table.w).predict(arrays(fresh)[0])
    np.testing.assert_allclose(alone["prediction"], expected)

    found = reloaded(model, tmp_path).evaluate(fresh)
    risk = np.average((model.predict(scored)["prediction"] - scored.y) ** 2, weights=scored.w)
    assert [found.certificate.risk, found.metrics["rmse"] ** 2] == pytest.approx([risk, risk])
    assert found.certificate.gain == pytest.approx(model.held_out.certificate.gain)
    assert "capped at 3, the largest that was fitted; 0 of" in str(found)
    with pytest.raises(InputError, match="no column 'w', which gives each row's weight"):
        model.evaluate(numbers())


@ALLOW_UNSAVABLE
def test_no_group_is_on_both_sides(sides):
    table = numbers().assign(code=np.arange(150) % 25, shop=lambda t: "s" + t.code.astype(str))
    model = fit_table(table, "y", group="shop", holdout=0.2, estimators=[("spy", Spy())])
    folds, held_out = sides[:5], sides[-1]
    assert model.summary.n_folds == 5
    assert not any(set(seen) & set(asked) for seen, asked in [*folds, held_out])
    assert (model.held_out.certificate.n, model.held_out.certificate.unit) == (5, "groups")
    assert [column.role for column in model.schema.columns][-2:] == ["feature", "group"]


def test_groups_are_the_units_of_the_standard_error():
    table = numbers(60).assign(shop=range(60))
    once, copied = (
        fit_table(pd.concat([table] * count), "y", group="shop", estimators=REGRESSORS[:2]).summary
        for count in (1, 9)
    )
    assert copied.gain_standard_error == pytest.approx(once.gain_standard_error, rel=0.1)
    assert once.gain_standard_error > 0


def test_a_test_table_with_the_same_groups_is_doubted():
    table, fresh = (numbers(seed=s).assign(shop=np.arange(150) % 20 + 17 * s) for s in (0, 1))
    with pytest.warns(StarhullWarning, match="shares 3 of its values of 'shop'"):
        fit_table(table, "y", group="shop", test=fresh, estimators=RIDGE)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", None])
@ALLOW_UNSAVABLE
def test_only_the_past_trains(sides, form, tmp_path):
    days = np.random.default_rng(0).permutation(150) // 3
    dates = (pd.Timestamp("2023-12-10") + pd.to_timedelta(days, "D")).strftime(form or "%Y%m%d")
    table = numbers().assign(day=days, when=dates, y=lambda t: t.y.mask(t.day >= 45))
    table.to_csv(path := tmp_path / "t.csv", index=False)
    with path.open("a") as file:
        file.write("Total,,7,,all\n")
    options = {"time": "when", "drop": "when", "holdout": 0.2, "estimators": [("spy", Spy())]}
    model = fit_table(path, "y", **options)
    folds, held_out = sides[:5], sides[-1]
    assert model.summary.n_folds == 5
    assert all(seen.max() < asked.min() for seen, asked in [*folds, held_out])
    assert sorted(set(held_out[1])) == list(range(36, 45))
    assert model.held_out.n_missing == 15
    for certificate in (
        model.held_out.certificate,
        model.evaluate(table[table.day >= 36]).certificate,
    ):
        assert certificate.kind == "heuristic"
        assert "not independent" in str(certificate)


@ALLOW_UNSAVABLE
def test_time_and_groups_hold_out_new_groups_only(sides):
    table = numbers().assign(day=range(150), code=np.arange(150) // 7, shop=lambda t: t.code)
    model = fit_table(table, "y", time="day", group="shop", holdout=0.2, estimators=[("s", Spy())])
    assert (sides[-1][0].max(), sides[-1][1].min(), model.summary.n_rows) == (17, 18, 120)
    assert "Left out 6 of the latest rows: their group was fitted." in model.summary.notes


@pytest.mark.parametrize("option", [{}, {"group": "shop"}, {"time": "day"}], ids=str)
def test_rare_classes_and_missing_targets(option):
    table = labels(["no", "yes"], 48).assign(shop=np.arange(48) // 4, day=np.arange(48.0))
    table.loc[[20, 47], "y"] = ["rare", "late"]
    table.loc[[3, 30], ["y", "shop", "day"]] = None
    model = fit_table(table, "y", holdout=0.25, metric="balanced_accuracy", **option)
    assert "linear" in [line.name for line in model.summary.leaderboard if line.failure is None]
    assert np.isfinite([model.summary.honest_loss, model.held_out.certificate.risk]).all()


def test_a_log_target_is_the_fit_of_its_logarithm(tmp_path):
    logs, fresh_logs = numbers(), numbers(seed=1)
    table, fresh = (t.assign(y=np.exp(t.y)) for t in (logs, fresh_logs))
    ends = (float(table.y.min()), float(table.y.max()))
    options = {"estimators": REGRESSORS, "log_target": True, "target_range": ends}
    model = reloaded(fit_table(table, "y", test=fresh, **options), tmp_path)
    twin = fit_table(logs, "y", estimators=REGRESSORS, test=fresh_logs, target_range=(-1, 3))
    assert_same(model.held_out.certificate, twin.held_out.certificate)
    predicted = model.predict(fresh)["prediction"]
    np.testing.assert_allclose(np.log(predicted), twin.predict(fresh)["prediction"], atol=1e-9)
    found = model.evaluate(fresh)
    assert found.certificate.risk == pytest.approx(twin.held_out.certificate.risk)
    assert found.metrics["mae"] == pytest.approx(np.abs(predicted - fresh.y).mean())
    assert "squared error of the logarithm" in found.certificate.verdict
    with pytest.raises(InputError, match=r"outside the model's target range, 0\.367879 to 20\.08"):
        model.evaluate(fresh.assign(y=21))


def test_a_log_target_predicts_finite_numbers_and_scores_positive_ones():
    model = fit_table(numbers().assign(y=lambda t: t.y + 2), "y", estimators=RIDGE, log_target=True)
    assert np.isfinite(model.predict(pd.DataFrame({"a": [1e9], "b": [0]}))["prediction"]).all()
    with pytest.raises(InputError, match="it is 0 in row 2"):
        model.evaluate(numbers(2).assign(y=[1, 0]))


class Shifted(LinearRegression):
    def __init__(self, shift):
        super().__init__()
        self.shift = shift

    def predict(self, X):
        return X[:, 0] + self.shift


@ALLOW_UNSAVABLE
def test_the_metric_can_keep_the_winner_alone():
    # The errors have mean 1 and median 0.
    table = numbers().assign(y=lambda t: t.a + 5 * (t.index % 5 == 0))
    shifts = [("median", Shifted(0)), ("high", Shifted(3))]
    kept, lost = (fit_table(table, "y", estimators=shifts, metric=m) for m in ("rmse", "mae"))
    assert (len(kept.summary.members), kept.summary.lost_on_metric) == (2, False)
    assert (lost.summary.members, lost.summary.lost_on_metric) == ({"median": 1}, True)
    assert lost.summary.honest_loss == pytest.approx(5)


def test_the_budget_binds_the_members(monkeypatch):
    costs = {"mean": 1e-6, "tree": 3e-6, "ridge": 2e-6}
    monkeypatch.setattr(
        "starhull.fitting.selection._cross_validation.HeldOut.costs", lambda _: costs
    )
    each = cycle(costs.values())  # Under a budget, the candidates are timed on single records.
    monkeypatch.setattr("starhull.fitting.selection._job._measure_latency", lambda *_: next(each))
    free, bound = (
        fit_table(numbers(), "y", estimators=REGRESSORS, latency_budget=budget).summary
        for budget in (None, 2.5e-6)
    )
    assert [free.latency, bound.latency] == pytest.approx([5e-6, 2e-6])
    with pytest.raises(InputError, match=r"cheapest takes 1 microseconds \(1e-06 seconds\)"):
        fit_table(numbers(), "y", estimators=REGRESSORS, latency_budget=1e-7)


def test_one_split_has_an_honest_score(monkeypatch):
    monkeypatch.setattr("starhull.fitting._splits._ENOUGH_ROWS", 30)
    summary = fit_table(numbers(), "y", estimators=REGRESSORS).summary
    assert (summary.n_folds, summary.n_rows, summary.beats_constant) == (1, 150, True)
    assert summary.honest_loss > summary.selection_loss
    assert "Validated on 30 of the rows, in one split drawn at random." in summary.notes


def test_a_threshold_among_several_classes():
    table = labels([3, 5, 9])
    model = fit_table(table, "y", estimators=CLASSIFIERS[2:])
    usual = model.predict(table)
    others = np.where(usual.p_3 >= usual.p_9, 3, 9)
    for positive, threshold in [(5, 0), ("5", usual.p_5[0]), (5.0, 0.6), (5, 1)]:
        found = model.predict(table, positive=positive, threshold=threshold)
        assert found.prediction.tolist() == np.where(usual.p_5 >= threshold, 5, others).tolist()
        assert found.p_5.equals(usual.p_5)
    for positive, threshold, message in [(4, 0.5, "'3', '5', '9'"), (5, 30, "from 0 to 1")]:
        with pytest.raises(InputError, match=message):
            model.predict(table, positive=positive, threshold=threshold)
    with pytest.raises(InputError, match="predicts numbers"):
        fit_table(numbers(), "y", estimators=RIDGE).predict(table, threshold=0.5)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ([1, -1], {"weight": "c"}, "-1 in row 2, but a weight must not"),
        ([1, None], {"weight": "c"}, "Row 2 has no 'c', which `weight`"),
        ([0, 0], {"weight": "c"}, "'c' is zero in every row"),
        (["x", ""], {"group": "c"}, "Row 2 has no 'c', which `group`"),
        (["x", "y"], {"group": "c", "holdout": 0.1}, "0 of 2 groups"),
        (["x", "y"], {"group": "c", "time": "a", "holdout": 0.1}, "No 'c' first appears"),
        (["2024-01-31", "soon"], {"time": "c"}, "'soon' in row 2 .* cannot be put in order"),
        ([1, 2], {"time": "C"}, "Is it 'c'"),
        ([1, 2], {"group": "y"}, "only one of"),
        ([1, 2], {"weight": np.ones(20)}, "header of a column"),
        ([1, 2], {"log_target": True}, "every 'y' above 0"),
        ([1, 2], {"log_target": True, "task": "classification"}, "for regression"),
        ([1, 2], {"log_target": True, "loss": "poisson"}, "not its logarithm"),
        ([1, 2], {"log_target": True, "target_range": (-1, 3)}, "start above 0"),
        ([1, 2], {"metric": "roc_auc"}, "use rmse, mae"),
        ([1, 2], {"latency_budget": 0}, "positive"),
    ],
)
def test_refusals(column, options, message):
    with pytest.raises(InputError, match=message):
        starhull.fit_table(numbers(20).assign(c=column * 10), "y", estimators=RIDGE, **options)


def test_the_frame_to_fit_is_no_test():
    frame = pd.DataFrame({"x": range(30), "y": np.linspace(0, 1, 30)})
    with pytest.raises(InputError, match="not fresh"):
        fit_table(frame, "y", test=frame)


def test_a_loss_for_regression_implies_it():
    frame = pd.DataFrame({"x": range(40), "y": [0, 1, 2, 3] * 10})
    model = fit_table(frame, "y", loss="poisson", estimators=[("mean", DummyRegressor())])
    assert model.schema.task == "regression"
