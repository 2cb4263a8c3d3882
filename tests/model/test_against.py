"""One model against another, on a test set and on a stream."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import starhull
from starhull import InputError
from starhull.cli import main
from tests.logistic import logistic_regression
from tests.worlds import fit, homes, loans, panel, series

TRAIN, TEST = loans(1500), loans(3000, 1)
LINEAR = {"candidates": "linear", "independent": True}


@pytest.fixture(scope="module")
def new():
    return fit(TRAIN, positive="bad", false_negative_cost=5, **LINEAR)


@pytest.fixture(scope="module")
def old():
    """It lacks the strongest column."""
    return fit(TRAIN[:700], drop=["income"], **LINEAR)


@pytest.fixture
def files(new, old, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new.save("new.starhull")
    old.save("old.starhull")
    TEST.to_csv("test.csv", index=False)


def test_the_gain_and_the_other_scores_are_those_of_each_model_alone(new, old):
    ours, theirs = (
        new.evaluate(TEST, against=old),
        old.evaluate(TEST, threshold=0.5, positive="bad"),
    )
    comparison = ours.comparison
    assert comparison.measured_gain == pytest.approx(theirs.loss - ours.loss)
    assert comparison.finite_sample_gain < comparison.gain < comparison.measured_gain
    assert (comparison.is_better, comparison.is_worse) == (True, False)
    assert comparison.rival_metrics.pop("cost") > ours.metrics["cost"]
    assert comparison.rival_metrics == pytest.approx(theirs.metrics)
    now, before = (model.predict(TEST)["prediction"] for model in (new, old))
    assert comparison.n_flipped == (now != before).sum()
    assert comparison.n_corrected == ((now != before) & (now == TEST["status"])).sum()
    assert comparison.n_corrected + comparison.n_spoilt == comparison.n_flipped
    assert new.evaluate(TEST).comparison is None


def test_its_bounds_are_the_certificates_and_near_a_paired_t_test(new, old):
    comparison, y = new.evaluate(TEST, against=old).comparison, TEST["status"] == "good"
    ours, theirs = (model.predict(TEST)["p_good"].to_numpy() for model in (new, old))
    certificate = starhull.certify(ours, {"old": theirs}, y, "fresh", baseline="old")
    assert comparison.finite_sample_gain == pytest.approx(certificate.gain)
    losses = (-np.log(np.where(y, p, 1 - p)) for p in (theirs, ours))
    low, high = ttest_rel(*losses).confidence_interval(0.9)
    assert (comparison.gain, comparison.largest_gain) == pytest.approx((low, high), rel=0.03)


def test_the_exit_status_tells_better_from_unclear_and_worse(files, capsys):
    statuses = {("new", "old"): 0, ("new", "new"): 5, ("old", "new"): 6}
    for (model, other), status in statuses.items():
        command = f"evaluate {model}.starhull test.csv --against {other}.starhull"
        assert main(command.split()) == status
        verdict = capsys.readouterr().out.splitlines()[0]
        assert main([*command.split(), "--json"]) == status
        comparison = json.loads(capsys.readouterr().out)["comparison"]
        assert (comparison["verdict"], comparison["is_better"]) == (verdict, status == 0)


def test_a_lower_loss_does_not_make_up_for_costlier_decisions():
    in_use = fit(TRAIN[:150], positive="bad", false_negative_cost=9, **LINEAR)
    without_costs = fit(TRAIN, **LINEAR)
    comparison = without_costs.evaluate(TEST, against=in_use).comparison
    assert comparison.gain > 0
    assert (comparison.is_better, comparison.is_worse) == (False, True)
    assert "cost more" in repr(comparison)
    is_bad, is_flagged = TEST["status"] == "bad", without_costs.predict(TEST)["prediction"] == "bad"
    assert comparison.cost == pytest.approx(
        np.mean(9 * (is_bad & ~is_flagged) + (is_flagged & ~is_bad))
    )
    assert comparison.rival_cost == pytest.approx(in_use.evaluate(TEST).metrics["cost"])


def test_rows_that_either_model_was_fitted_on_are_refused(new):
    other = fit(TEST[:1000], **LINEAR)
    with pytest.raises(InputError, match="the fit of this model"):
        new.evaluate(TRAIN, against=other)
    with pytest.raises(InputError, match="the fit of the other model"):
        new.evaluate(TEST[:1000], against=other)


def test_a_log_target_and_a_plain_one_compare_either_way():
    train, test = (homes(n, seed).replace("=Hay", "Hay") for n, seed in ((300, 0), (400, 1)))
    plain, logged = fit(train, **LINEAR), fit(train[:200], log_target=True, **LINEAR)
    for model, other in ((plain, logged), (logged, plain)):
        comparison = model.evaluate(test, against=other).comparison
        assert comparison.rival_metrics == pytest.approx(other.evaluate(test).metrics)
        assert (comparison.finite_sample_gain, comparison.n_flipped) == (None, None)
    with pytest.raises(InputError, match="the fit of the other model"):
        logged.evaluate(train[200:], against=plain)


def test_classes_are_matched_by_their_labels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=900)})
    table["y"] = np.array([*"abc"])[np.digitize(table["x"] + rng.normal(size=900), [-1, 0.5])]
    three, two = fit(table[:300], **LINEAR), fit(table[300:600].query("y != 'a'"), **LINEAR)
    test = table[600:].query("-2 < x < 2")
    comparison = three.evaluate(test, against=two).comparison
    assert comparison.is_better
    assert (
        comparison.rival_metrics["accuracy"]
        == (two.predict(test)["prediction"] == test["y"]).mean()
    )


def test_a_saved_pipeline_is_a_rival_too(new, tmp_path):
    X, path = TRAIN.drop(columns="status"), tmp_path / "pipeline.starhull"
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, logistic_regression(C=1.0)).fit(X, TRAIN["status"])
    starhull.save(pipeline, path, X)
    comparison = new.evaluate(TEST, against=path).comparison
    assert comparison.rival == "pipeline.starhull"
    assert comparison.rival_metrics["accuracy"] == pytest.approx(
        pipeline.score(TEST[X.columns], TEST["status"])
    )


def test_a_model_of_something_else_is_refused(new, tmp_path):
    renamed = fit(TRAIN[:200].rename(columns={"status": "fraud"}), **LINEAR)
    starhull.save(LinearRegression().fit(TRAIN[["debt"]], TRAIN["income"]), tmp_path / "number")
    starhull.save(LinearRegression().fit([[0], [1]], [0, 1]), tmp_path / "nameless")
    for other, cause in [
        (renamed, "predicts 'fraud'"),
        (tmp_path / "number", "predicts numbers"),
        (tmp_path / "nameless", "names of its columns"),
        (LinearRegression(), "not LinearRegression"),
    ]:
        with pytest.raises(InputError, match=cause):
            new.evaluate(TEST[:100], against=other)


@pytest.mark.filterwarnings(
    "ignore:These rows are far", "ignore:Some rows' 'day'"
)  # Later days are later.
@pytest.mark.parametrize(
    ("rows", "role", "unit_size"),
    [(panel(125), {"group": "person"}, 8), (series(1000), {"time": "day"}, 20)],
    ids=["groups", "periods"],
)
def test_related_rows_count_as_one(rows, role, unit_size):
    model, test = fit(rows[:600], candidates="linear", **role), rows[600:]
    other = fit(rows[:40], drop=[*role.values()], **LINEAR)
    comparison = model.evaluate(test, against=other).comparison
    errors = (m.predict(test)["prediction"] - test.iloc[:, -1] for m in (other, model))
    by_unit = (np.reshape(error.to_numpy() ** 2, (-1, unit_size)).mean(axis=1) for error in errors)
    low, high = ttest_rel(*by_unit).confidence_interval(0.9)
    # The allowance for skew only widens it.
    assert 1 <= (comparison.largest_gain - comparison.gain) / (high - low) < 1.6


def test_a_few_rows_decide_nothing(new, old):
    comparison = new.evaluate(TEST[:9], against=old).comparison
    assert (comparison.gain, comparison.is_better, comparison.is_worse) == (-np.inf, False, False)


def test_the_monitor_adds_up_the_same_gain(new, old, tmp_path):
    for batch in (TEST[:1000], TEST[1000:], TEST[1000:]):
        result = new.monitor(batch, tmp_path / "state.json", against=old)
    once = new.evaluate(TEST, against=old).comparison
    assert result.comparison.measured_gain == pytest.approx(once.measured_gain)
    assert 0 < result.batch.gain == result.comparison.gain < once.gain
    assert (result.comparison.is_better, result.alarm, result.kind) == (True, False, "asymptotic")
    for other in (None, new):
        with pytest.raises(InputError, match="Give the same for every batch"):
            new.monitor(loans(100, 2), tmp_path / "state.json", against=other)


def test_the_monitor_raises_an_alarm_if_the_other_model_is_better(files, capsys):
    command = "monitor old.starhull test.csv --state state.json --against new.starhull"
    assert main(command.split()) == 4
    assert capsys.readouterr().out.startswith("Alarm: new.starhull does better.")
    assert "new.starhull" not in Path("state.json").read_text()
