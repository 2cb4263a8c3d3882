"""With no option, a fit finds how its rows are related, and its scores hold on the next ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

import starhull
from starhull import StarhullWarning, TableRegressor
from starhull.cli import main
from tests.fitting.test_holdout import reloaded
from tests.model.test_export_models import assert_same
from tests.worlds import coverage, fit, homes, loans, panel, series

pytestmark = pytest.mark.filterwarnings(
    "ignore:Categories unseen in training.* in '(Home|Marital|Job)"
)
CREDIT = pd.read_csv("examples/credit.csv").sample(frac=1, random_state=0, ignore_index=True)
CREDIT = CREDIT[[*CREDIT.columns.drop("Status"), "Status"]]
NEW_PEOPLE = panel(1500, 1, first=10**5)


def structure(model):
    """What the fit found, as its JSON has it."""
    plain = model.summary.to_json()["structure"]
    return plain["group"] or plain["time"] or ("copies" if plain["has_copies"] else None)


def assert_holds(model, table, rel=0.2):
    evaluation = model.evaluate(table)
    assert model.summary.honest_loss == pytest.approx(evaluation.loss, rel=rel)
    assert not evaluation.loss_has_risen
    assert coverage(model, table) > 0.86


@pytest.mark.whole_portfolio
def test_copies_are_scored_as_one_row():
    model = fit(pd.concat([CREDIT[:400]] * 2))
    assert structure(model) == "copies"
    assert model.summary.metrics["roc_auc"] < 0.86
    assert model.summary.shuffled_loss < model.summary.honest_loss
    assert sum("400 rows are copies" in note for note in model.summary.notes) == 1
    assert_holds(model, CREDIT[400:])


def test_copies_with_their_own_ids_stay_on_one_side_of_a_holdout():
    table = pd.concat([CREDIT[:500], CREDIT[:500].query("Status == 'bad'")], ignore_index=True)
    table.insert(0, "id", range(len(table)))
    model = fit(table, holdout=0.3)
    assert (model.held_out.certificate.n, model.held_out.certificate.unit) == (150, "groups")


@pytest.mark.parametrize("stamp", [range(800), pd.date_range("2024", periods=800, freq="7h")])
def test_copies_that_differ_in_a_counter_or_a_time_stamp_are_copies(stamp):
    table = pd.concat([homes(400)] * 2).sample(frac=1, random_state=0, ignore_index=True)
    table.insert(0, "entered", stamp)
    model = fit(table)
    assert structure(model) == "copies"
    assert {feature.name for feature in model.schema.features} == {"size", "town", "built", "junk"}
    assert_holds(model, homes(3000, 1), rel=0.3)


def test_rows_that_are_equal_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("xyz"), 1500) for name in "abcde"})
    table["y"] = (table.a == table.b) + (table.c == "x") + 0.05 * rng.normal(size=1500)
    assert structure(fit(table)) is None


@pytest.mark.parametrize(
    "table", [homes(1200), loans(1200), CREDIT[:1200]], ids=["homes", "loans", "credit"]
)
def test_independent_rows_get_the_very_same_model(table):
    default, independent = fit(table), fit(table, independent=True)
    assert default.predict(table).equals(independent.predict(table))
    assert default.summary.notes == independent.summary.notes
    assert default.summary.shuffled_loss is None


@pytest.mark.parametrize("name", ["person", "k"])
def test_a_dropped_id_groups_the_rows_and_is_not_needed_later(name, tmp_path):
    table = panel(200).rename(columns={"person": name}).sample(frac=1, random_state=0)
    model = reloaded(fit(table, drop=[name]), tmp_path)
    assert structure(model) == name
    assert_holds(model, NEW_PEOPLE.drop(columns="person"))
    blanked = (
        NEW_PEOPLE[:80]
        .rename(columns={"person": name})
        .assign(**{name: [np.nan] * 8 + [*np.arange(72) // 8]})
    )
    assert model.evaluate(blanked).certificate.n == 8 + 9


def test_an_id_whose_target_hardly_varies_is_no_feature_and_no_leak():
    def visits(n_people, seed):
        table = panel(n_people, seed).assign(person=lambda t: "p" + t.person.astype(str))
        return table.assign(y=table.groupby("person").y.transform("mean") > 0)

    model = fit(visits(300, 0))
    assert [feature.name for feature in model.schema.features] == ["height", "age", "dose"]
    assert model.summary.metrics["roc_auc"] < 0.88
    assert_holds(model, visits(1000, 1).drop(columns="person"))


def test_a_measurement_stands_in_for_an_id_that_the_table_lacks():
    table = panel(300).assign(weight=lambda t: t.height.round(3) * 9 + t.age)
    table["y"] = table.groupby("person").y.transform("mean")
    assert structure(fit(table[["height", "age", "weight", "dose", "y"]])) in (
        "height",
        "age",
        "weight",
    )


@pytest.mark.parametrize("kind", ["numbers", "text", "classes", "counts"])
def test_known_entities_keep_their_effects_and_both_scores_hold(kind, tmp_path):
    rng = np.random.default_rng(0)
    fitted, new, options = panel(300, n_rows=24), NEW_PEOPLE.copy(), {}
    for table in (fitted, new):
        if kind == "text":
            table["person"] = "p" + table.person.astype(str)
        if kind == "classes":
            table["y"] = np.array(["low", "mid", "high"])[np.digitize(table.y, [-1, 1])]
        if kind == "counts":
            table["y"], options = rng.poisson(3 * np.exp(table.y / 2)), {"loss": "poisson"}
    known = fitted[fitted.index % 2 == 1]
    model = reloaded(fit(fitted[fitted.index % 2 == 0], **options), tmp_path)
    summary = model.summary
    assert (structure(model), model.schema.features[0].name) == ("person", "person")
    assert summary.shuffled_loss < 0.8 * summary.honest_loss
    assert_holds(model, new)
    assert model.evaluate(known).loss == pytest.approx(summary.shuffled_loss, rel=0.2)
    assert 0.87 < coverage(model, known) < 0.95
    one = model.predict_one(known.iloc[0].to_dict(), interval=0.9)
    assert one == pytest.approx(model.predict(known[:1], interval=0.9).iloc[0].to_dict())
    reasons = model.explain(known[:5])
    total = reasons[["baseline", "person", "height", "age", "dose"]].sum(axis=1)
    np.testing.assert_allclose(total, reasons.get("probability", reasons["prediction"]))


def test_a_table_too_long_to_refit_still_gets_both_scores(monkeypatch):
    monkeypatch.setattr("starhull.fitting._other_rows._MAX_ROWS_TO_REFIT", 1000)
    table = panel(300, n_rows=24)
    model, known = fit(table[table.index % 2 == 0]), table[table.index % 2 == 1]
    assert model.evaluate(known).loss == pytest.approx(model.summary.shuffled_loss, rel=0.2)
    assert 0.87 < coverage(model, known) < 0.95
    assert_holds(model, NEW_PEOPLE)


def test_calibrating_on_known_entities_leaves_the_intervals_of_new_ones():
    table = panel(200, n_rows=16)
    model = fit(table[table.index % 2 == 0]).calibrate(table[table.index % 2 == 1])
    assert model.intervals.kind == "approximate"
    assert coverage(model, NEW_PEOPLE) > 0.86


def test_a_holdout_takes_whole_entities_or_the_latest_rows():
    held_out = fit(panel(200), holdout=0.25).held_out
    assert (held_out.certificate.n, held_out.certificate.unit) == (50, "groups")
    model = fit(series(600), holdout=0.25)
    assert model.held_out.certificate.kind == "heuristic"
    assert model.summary.time_range[1] - model.summary.time_range[0] == 449


def test_a_test_table_that_shares_entities_that_were_found_is_doubted():
    table = panel(200, n_rows=12)
    with pytest.warns(StarhullWarning, match="shares 200 of its values of 'person'"):
        model = fit(table[table.index % 2 == 0], drop=["person"], test=table[table.index % 2 == 1])
    assert model.held_out.certificate.kind == "heuristic"


def test_your_own_estimators_keep_their_columns():
    forest = ExtraTreesRegressor(10, random_state=0)
    model = fit(panel(150), estimators=[("forest", forest)])
    assert_holds(model, NEW_PEOPLE, rel=0.3)


def test_a_line_through_the_ids_is_not_carried_on_to_new_ones():
    assert_holds(fit(panel(200), estimators=[("ridge", Ridge())]), NEW_PEOPLE)


def drifting_panel(n_people, first=0):
    """Twelve years, over which each person's level wanders."""
    table = panel(n_people, first, n_rows=12, first=first)
    table.insert(1, "year", 2000 + table.index % 12)
    steps = np.random.default_rng(first).normal(0, 0.5, (n_people, 12))
    return table.assign(y=table.y + steps.cumsum(axis=1).ravel() + 0.2 * (table.year - 2000))


def test_later_rows_of_known_entities_have_their_own_score_and_intervals(tmp_path):
    table = drifting_panel(300)
    is_gap, is_later = table.index % 7 == 0, table.year >= 2010
    model = reloaded(fit(table[~is_gap & ~is_later]), tmp_path)
    plain = model.summary.to_json()
    assert (structure(model), plain["structure"]["second"]) == ("person", "year")
    assert plain["second_loss"] > 1.2 * plain["shuffled_loss"]
    assert plain["second_loss"] == pytest.approx(model.evaluate(table[is_later]).loss, rel=0.35)
    new = drifting_panel(300, first=10**5).query("year < 2010")
    for rows in (table[is_gap & ~is_later], table[is_later], new):
        assert 0.85 < coverage(model, rows) < 0.97
    assert_same(model, table[::50], tmp_path / "m.onnx", interval=0.9)


def test_entities_that_hardly_move_the_loss_still_widen_a_coefficient():
    rng = np.random.default_rng(0)
    school, (age, noise) = np.arange(1000) // 25, rng.normal(size=(2, 1000))
    table = pd.DataFrame({"school_id": school, "treated": rng.integers(2, size=40)[school]})
    table = table.assign(age=age, y=table.treated + age + noise + rng.normal(0, 0.3, 40)[school])
    found, given, ignored = (
        fit(table, family="linear", **options).summary.to_json()["coefficients"]["rows"]
        for options in ({}, {"group": "school_id"}, {"independent": True})
    )
    [found], [given], [ignored] = (
        [row["upper"] - row["lower"] for row in rows if row["term"] == "treated"]
        for rows in (found, given, ignored)
    )
    assert found == pytest.approx(given, rel=0.01)
    assert found > 1.3 * ignored


@pytest.mark.parametrize("form", ["onnx", "c"])
@pytest.mark.parametrize("is_class", [False, True])
def test_effects_and_both_calibrations_are_exported(form, is_class, tmp_path):
    table = panel(150).assign(y=lambda t: t.y > 0 if is_class else t.y)
    rows = pd.concat([table[:20], NEW_PEOPLE[:20]], ignore_index=True)
    assert_same(fit(table, family="linear"), rows, tmp_path / f"m.{form}", interval=0.9)


def test_the_estimators_find_it_too():
    table = panel(150)
    X, y = table.drop(columns="y"), table.y
    assert structure(TableRegressor(n_jobs=1).fit(X, y).model_) == "person"
    assert structure(TableRegressor(n_jobs=1, independent=True).fit(X, y).model_) is None


@pytest.mark.parametrize("form", ["date", "dropped", "number"])
def test_later_rows_that_are_harder_are_validated_forward(form):
    table = series(900).sample(frac=1, random_state=0)
    table = table.assign(day=(table.day - table.day.min()).dt.days) if form == "number" else table
    model = fit(table, drop=["day"] * (form == "dropped"))
    assert structure(model) == "day"
    assert any("training only on rows with an earlier 'day'" in n for n in model.summary.notes)


@pytest.mark.parametrize(
    ("name", "frequency", "columns"),
    [
        ("asof", "D", lambda d: {"asof": d.strftime("%Y%m%d").astype(int)}),
        ("when", "QS", lambda d: {"when": d.to_period("Q").astype(str)}),
        ("year", "D", lambda d: {"day": d.day, "month": d.month, "year": d.year}),
        ("month", "12h", lambda d: {"day": d.day, "month": d.month, "year": d.year}),
        ("Jahr", "MS", lambda d: {"Jahr": d.year}),
    ],
)
def test_a_time_is_found_however_it_is_written_and_in_any_order(name, frequency, columns):
    times = pd.DataFrame(columns(pd.date_range("1850", periods=700, freq=frequency)))
    table = times.join(series(700).drop(columns="day"))
    model = fit(table[:600].sample(frac=1, random_state=0))
    assert structure(model) == name
    assert model.summary.honest_loss > 2 * model.summary.shuffled_loss
    ends = model.predict(table[600:], interval=0.9)
    widths = ends["upper"] - ends["lower"]
    assert widths.iloc[-1] > 1.1 * widths.iloc[0]


def shops(n_days):
    levels = np.exp(np.random.default_rng(0).normal(5, 1, 20))
    tables = (series(n_days, seed % 2).assign(place=f"Town {chr(65 + seed)}") for seed in range(20))
    table = pd.concat(
        t.assign(sales=(30 + t.sales) * level) for t, level in zip(tables, levels, strict=True)
    )
    return table[["place", "day", "price", "sales"]]


@pytest.mark.parametrize("options", [{}, {"time": "day"}, {"independent": True}])
def test_the_id_of_a_series_is_a_feature_and_no_leak(options):
    model = fit(shops(120), **options)
    assert model.summary.warnings == ()
    assert structure(model) == (None if "independent" in options else "day")


def test_new_series_get_wider_intervals_than_the_fitted_ones():
    table = shops(240)
    model = fit(table)
    assert model.summary.to_json()["second_loss"] > 10 * model.summary.honest_loss
    with pytest.warns(StarhullWarning, match="unseen"):
        assert coverage(model, table.assign(place="Elsewhere")) > 0.8


@pytest.mark.parametrize("options", [{"time": "t"}, {"independent": True}])
@pytest.mark.parametrize("seed", [5, 7])
def test_a_spline_does_not_run_away_past_the_fitted_times(seed, options):
    walk = np.random.default_rng(seed).normal(size=4000).cumsum()
    model = fit(pd.DataFrame({"t": range(4000), "y": walk}), family="additive", **options)
    [later] = model.predict(pd.DataFrame({"t": [4700]}))["prediction"]
    assert abs(later - walk[-1]) < np.ptp(walk)


def test_no_candidate_is_dropped_on_one_period():
    model = fit(series(6000), time="day")
    assert {line.status for line in model.summary.leaderboard} == {"ok"}


def test_the_command_gives_both_scores_and_can_turn_it_off(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    panel(150).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--target", "y", "--jobs", "1"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.index("For a new 'person', the squared") < printed.index("For one that was")
    assert "use --independent" in printed
    assert main(["fit", "t.csv", "--target", "y", "--jobs", "1", "--independent"]) == 0
    assert structure(starhull.load("t.starhull")) is None
