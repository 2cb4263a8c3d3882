import re
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import starhull
from starhull import InputError, ModelFileError, StarhullWarning, fit_table
from starhull._runtime import UsageError
from starhull._runtime._clock import Deadline
from starhull.fitting.selection._runner import count_workers
from tests.fitting.test_splits import plan

RIDGE = [("ridge", Ridge())]


def numbers(n=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    return table.assign(y=table.a + 2 * table.b - table.c + 0.3 * rng.normal(size=n))


def test_the_jobs_do_not_change_the_model():
    table = numbers(40).assign(y=lambda t: t.y > 0)
    one, two = (fit_table(table, "y", n_jobs=jobs) for jobs in (1, 2))
    assert one.summary.members == two.summary.members
    pd.testing.assert_frame_equal(one.predict(table), two.predict(table), check_exact=True)


def test_a_few_hundred_rows_get_every_core(monkeypatch):
    monkeypatch.setattr("starhull._runtime._threads._count_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert count_workers(None, 300 * 7, Deadline()) == (8, 8)
    assert count_workers(None, 40 * 3, Deadline()) == (1, 8)
    assert count_workers(3, 40 * 3, Deadline()) == (3, 3)
    assert count_workers(None, 10**6 * 50, Deadline()) == (1, 8)  # Two would take about 4 GB.
    assert count_workers(4, 10**7 * 20, Deadline(), in_threads=True) == (1, 4)


def test_the_seed_changes_the_folds():
    one, other = (fit_table(numbers(), "y", estimators=RIDGE, random_state=s) for s in (1, 2))
    assert one.summary.selection_loss != other.summary.selection_loss


def test_the_summary_matches_a_plain_cross_validation():
    table = numbers()
    X, y = table[["a", "b", "c"]].to_numpy(), table.y.to_numpy()
    errors = np.concatenate(
        [
            Ridge().fit(X[train], y[train]).predict(X[test]) - y[test]
            for train, test in plan(y, False)
        ]
    )
    summary = fit_table(table, "y", estimators=RIDGE).summary
    assert summary.honest_loss == pytest.approx(np.mean(errors**2))
    assert summary.constant_loss == pytest.approx(y.var())
    assert summary.beats_constant


def test_noise_does_not_beat_the_constant():
    table = numbers().assign(y=np.random.default_rng(1).normal(size=60))
    model = fit_table(table, "y", estimators=[*RIDGE, ("mean", DummyRegressor())])
    assert not model.summary.beats_constant


def test_a_member_that_cannot_be_saved_still_predicts(tmp_path):
    table = numbers()
    with pytest.warns(StarhullWarning, match="'near' is chosen.*cannot be saved"):
        model = fit_table(table, "y", estimators=[("near", KNeighborsRegressor(1))])
    np.testing.assert_allclose(model.predict(table)["prediction"], table.y)
    with pytest.raises(ModelFileError, match="KNeighborsRegressor"):
        model.save(tmp_path / "model.starhull")
    assert not list(tmp_path.iterdir())


def test_a_failed_candidate_is_saved_with_its_reason(tmp_path):
    with pytest.warns(StarhullWarning, match="broken"):
        model = fit_table(numbers(), "y", estimators=[("broken", Ridge(alpha=-1)), *RIDGE])
    model.save(tmp_path / "model.starhull")
    last = starhull.load(tmp_path / "model.starhull").summary.leaderboard[-1]
    assert (last.name, last.loss) == ("broken", None)
    assert "alpha" in last.failure


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (60, {"loss": "log_loss"}, "does not suit regression"),
        (60, {"loss": "hinge"}, "does not suit regression"),
        (60, {"loss": "mse"}, "use one of log_loss, brier, squared_error,"),
        (60, {"metric": "foo"}, "is not a known metric: use rmse"),
        (4, {"metric": "roc_auc"}, "does not suit regression"),  # Before the rows are counted.
        (60, {"random_state": -1}, "`random_state` must be a whole number from 0"),
        (60, {"random_state": None}, "`random_state` must be a whole number from 0"),
        (60, {"max_models": 0}, "max_models"),
        (4, {}, "at least 5"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(InputError, match=message):
        fit_table(numbers(rows), "y", **options)


def test_options_that_contradict_each_other_are_a_usage_error():
    with pytest.raises(UsageError, match="is for regression"):
        fit_table(numbers(), "y", log_target=True, task="classification")


def test_a_model_shows_its_target_and_members():
    model = fit_table(numbers(), "y", estimators=RIDGE)
    (low, high), mae = model.summary.metric_intervals["mae"], model.summary.metrics["mae"]
    scores = f"MAE {mae:#.3g} ({low:#.3g} to {high:#.3g})"
    assert repr(model) == f"<TableModel of 'y': {scores}, from ridge>"


def test_help_has_every_option_with_those_for_reading_last():
    names = list(signature(fit_table).parameters)
    assert (names[:3], names[-1]) == (["table", "target", "task"], "header")
    assert re.findall(r"^(\w+) : ", fit_table.__doc__, re.MULTILINE) == names


def test_the_target_is_a_header_and_not_the_values():
    table = numbers()
    with pytest.raises(InputError, match=r"header of a column.*not Series"):
        fit_table(table.drop(columns="y"), table.y)
