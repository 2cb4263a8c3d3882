"""Training the same members again, and naming the candidates of a fit."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import starhull
from starhull import InputError
from starhull.cli import main
from starhull.fitting.selection import _runner
from tests.fitting.test_holdout import reloaded
from tests.model.files import TABLE_MODEL
from tests.worlds import coverage, fit, homes as homes_with_formulas, loans, panel, series


def homes(count, seed=0):
    table = homes_with_formulas(count, seed).replace("=Hay", "Hay")
    return table.assign(price=table.pop("price") + 3 * np.sin(3 * table["size"]) + 3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = homes(600)
    table.insert(0, "id", [f"h{number}" for number in range(600)])
    fitted = fit(table, drop=["junk"], target_range=(0, 500), random_state=3, holdout=0.2)
    return reloaded(fitted, tmp_path_factory.mktemp("model"))


@pytest.fixture
def jobs(monkeypatch):
    """The name and the split of each fit that is run."""
    run, names = _runner.run_job, []

    def run_job(job, *arguments):
        names.append((job.name, job.split))
        return run(job, *arguments)

    monkeypatch.setattr(_runner, "run_job", run_job)
    return names


def test_a_refit_trains_only_the_members_and_learns_the_new_rows(model, jobs):
    def later(count, seed):
        table = homes(count, seed)
        return table.assign(price=2 * table["price"] + 20)

    new = model.refit(later(700, 1), n_jobs=1)
    assert (
        {name for name, _ in jobs} == set(model.summary.members) != {"linear", "spline", "boosting"}
    )
    assert new.document.lineup == model.document.lineup
    assert new.summary.to_json()["options"] == model.summary.to_json()["options"] | {
        "holdout": None
    }
    assert (new.summary.n_rows, new.held_out) == (700, None)
    assert new.summary.origin.refit_of == model.summary.origin.time
    evaluation = new.evaluate(test := later(3000, 2))
    assert evaluation.loss == pytest.approx(new.summary.honest_loss, rel=0.2)
    assert evaluation.loss == pytest.approx(4 * model.summary.honest_loss, rel=0.3)
    assert coverage(new, test) == pytest.approx(0.9, abs=0.03)


def test_a_much_larger_table_chooses_its_stages_again(model, jobs):
    new = model.refit(homes(3000, 1), n_jobs=1)
    assert new.document.lineup.n_rows == 3000
    assert new.document.lineup.members.keys() == model.document.lineup.members.keys()
    assert {split for _, split in jobs} == {0, None}


@pytest.mark.whole_portfolio
def test_a_bag_is_trained_from_its_own_parts(jobs):
    options = {"candidates": ["boosting_bag"], "max_models": 1}
    with pytest.MonkeyPatch.context() as patch:
        two = ("boosting_random lightgbm", "")
        patch.setattr("starhull.fitting._portfolio.kind_of_table", lambda *_: "two")
        patch.setitem(starhull.fitting._portfolio._ORDERS, "two", two)
        model = fit(table := loans(700), **options)
        jobs.clear()
        new = model.refit(table, n_jobs=1)
    assert [line.name for line in new.summary.leaderboard] == ["boosting_bag"]
    assert {name for name, _ in jobs} == {"boosting_random", "lightgbm"}
    pd.testing.assert_frame_equal(new.predict(table), model.predict(table))


def test_the_threshold_is_chosen_again():
    model = fit(loans(1000), positive="bad", false_negative_cost=9, candidates="linear")
    new = model.refit(loans(1200, 1))
    assert new.summary.threshold != model.summary.threshold
    assert new.summary.threshold == pytest.approx(0.1, abs=0.04)
    assert new.summary.positive == "bad"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.drop(columns="size"), "lacks 'size'"),
        (lambda t: t.rename(columns={"town": "city"}), "lacks 'town'.*has 'city'"),
        (lambda t: t.assign(garden=1), r"has 'garden'.*drop='garden'"),
        (
            lambda t: t.assign(size=np.where(t["size"] > 3, "big", "small")),
            "'size' is not a number",
        ),
        (lambda t: t.assign(town=t.index % 3), "'town' is a number"),
        (lambda t: t.assign(built=t.index), "'built' is not a date"),
        (lambda t: t.assign(size=np.nan), "'size' was fitted as numbers, and is now empty"),
    ],
)
def test_a_changed_schema_is_refused_by_name(model, change, cause, jobs):
    with pytest.raises(InputError, match=cause):
        model.refit(change(homes(100, 1)))
    assert not jobs


def test_changes_that_have_one_reading_are_taken(model):
    table = (
        homes(600, 1).drop(columns="junk").rename(columns={"size": "SIZE"}).replace("Hay", "Ayr")
    )
    new = model.refit(table[table.columns[::-1]].assign(month="May"), drop="month", n_jobs=1)
    assert {feature.name for feature in new.schema.features} == {"size", "town", "built"}
    assert new.summary.options.drop == ("junk", "month")


def test_other_classes_and_other_options_are_refused():
    model = fit(table := loans(300), candidates="linear")
    with pytest.raises(InputError, match="new class 'late'"):
        model.refit(table.assign(status=table["status"].mask(table.index < 20, "late")))
    with pytest.raises(InputError, match="keeps the fit's `loss`"):
        model.refit(table, loss="brier")
    with pytest.raises(InputError, match="earlier release"):
        starhull.load(TABLE_MODEL).refit(table)


def test_your_own_estimators_are_never_taken_for_the_portfolios(tmp_path):
    estimators, table = [("linear", Ridge())], homes(200)
    model = fit(table, estimators=estimators)
    expected = model.refit(table, n_jobs=1).predict(table)
    with pytest.raises(InputError, match="your own 'linear'"):
        reloaded(model, tmp_path).refit(table)
    again = reloaded(model, tmp_path).refit(table, estimators=estimators, n_jobs=1)
    pd.testing.assert_frame_equal(again.predict(table), expected)


def test_a_family_keeps_its_coefficients_and_related_rows_are_found_again():
    new = fit(panel(60), family="linear").refit(panel(70, 1))
    assert new.summary.coefficients is not None
    assert new.summary.structure.group == "person"


def test_the_command_uses_the_rows_that_a_holdout_kept_back(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    series(500).to_csv("days.csv", index=False)
    command = "fit days.csv --target sales --time day --holdout 0.2 --candidates linear"
    assert main(command.split()) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "not learnt from the latest rows by 'day', after 2021-02-03" in printed
    assert main(["refit", "days.starhull", "days.csv", "--json"]) == 0
    new = json.loads(capsys.readouterr().out)
    assert (new["model"], new["n_rows"], new["held_out"]) == ("days-refit.starhull", 500, None)
    assert new["time_range"][1] == starhull.load("days.starhull").summary.time_range[1] + 100
    assert new["notes"][0].endswith("The model before had 400 rows.")
    assert main(["refit", "days.starhull", "days.csv", "-o", "days.starhull", "--force"]) == 1
    assert starhull.load("days.starhull").summary.n_rows == 400


def test_a_test_table_is_checked_row_by_row_and_a_last_delimiter_is_no_column(tmp_path):
    table, path = homes(1000), tmp_path / "homes.csv"
    old = fit(table[:500], candidates="linear")
    path.write_text(table[:600].to_csv(index=False).replace("\n", ",\n"))
    assert old.refit(path, test=table[600:]).held_out.n_rows == 400
    with pytest.raises(InputError, match="5% of the rows"):
        old.refit(path, test=table[580:])


@pytest.mark.whole_portfolio
@pytest.mark.usefixtures("two_folds")
@pytest.mark.parametrize(
    ("candidates", "tried"),
    [
        ("linear,spline", {"linear", "spline"}),
        (["lightgbm"], {"lightgbm", "lightgbm_plain"}),
        (["extra_trees", "lightgbm_slow"], {"extra_trees", "lightgbm_slow"}),
        ("sparse_linear", {"sparse_linear"}),
    ],
)
def test_only_the_named_candidates_or_families_are_tried(candidates, tried):
    model = fit(homes(120), candidates=candidates, independent=True)
    assert {line.name for line in model.summary.leaderboard} == tried


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"candidates": "lightgbn"}, "Is it 'lightgbm'.*extra_trees, kernel"),
        ({"candidates": "star_glm"}, "does not suit this target"),
        ({"candidates": "linear", "family": "linear"}, "give one"),
    ],
)
def test_a_wrong_candidate_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(homes(60), **options)
