"""The race, run with learners whose quality and speed the tests set, on a clock that they move."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from starhull import StarhullWarning, fit_table
from starhull._runtime import raise_if_late
from starhull.fitting import Split
from starhull.fitting.learners._base import GraphModel, Learner, Stage
from starhull.graph import Affine
from starhull.losses import Absolute
from tests.internals import (
    instead_of_compiling,
    use_candidates,
    use_clock,
    use_learners,
)

NOW, STARTED = [0.0], []
# The target is the sum of two columns, since one alone would be taken for a leak.
TRUTH, FIRST_NOISE, SECOND_NOISE = np.array([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0]])


def table(n_rows):
    a, b, c = np.random.default_rng(0).normal(size=(n_rows, 3)).T
    d = np.random.default_rng(1).normal(size=n_rows)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": a + d})


SHORT, LONG = table(500), table(4000)


@dataclass(frozen=True)
class Scripted(Learner):
    """A stage predicts the truth, plus that much of one noise and `other` of another."""

    noises: tuple
    other: float = 0.0
    seconds: float = 0.0

    def first_stage_seconds(self, size):
        return self.seconds or 1e-3

    def stages(self, train, validation, objective, n_threads):
        STARTED.append(self)
        for noise in self.noises:
            NOW[0] += self.seconds * len(train) / 400
            weights = TRUTH + noise * FIRST_NOISE + self.other * SECOND_NOISE
            model = GraphModel(Affine(weights[:, None], np.zeros(1)))
            yield Stage(model.predict(validation.matrix()), lambda model=model: model)


@dataclass(frozen=True)
class OneColumn(Learner):
    column: int

    def stages(self, train, validation, objective, n_threads):
        model = GraphModel(Affine(0.4 * np.eye(40)[:, [self.column]], np.zeros(1)))
        yield Stage(model.predict(validation.matrix()), lambda: model)


@pytest.fixture
def race(monkeypatch):
    """Fits a table with these learners as the portfolio, and gives the model and their statuses."""
    use_clock(monkeypatch, lambda: NOW[0])

    def run(learners, spare=(), rows=SHORT, splits=None, **options):
        NOW[0], STARTED[:] = 0.0, []
        splits = [Split(*map(np.asarray, pair)) for pair in splits or KFold().split(rows)]
        use_learners(monkeypatch, learners, spare, primary="primary")
        monkeypatch.setattr("starhull.fitting._plan.plan_splits", lambda *_, **__: splits)
        model = fit_table(rows, "y", independent=True, n_jobs=1, **options)
        return model, {line.name: line.status for line in model.summary.leaderboard}

    return run


def predict(model):
    return model.predict(SHORT).prediction


def test_the_best_stage_serves_the_folds_and_the_refit(race, tmp_path):
    saved = tmp_path / "out_of_fold.csv"
    model, _ = race({"path": Scripted((3, 2, 1, 1.5, 2, 3, 0))}, save_predictions=saved)
    np.testing.assert_allclose(pd.read_csv(saved).iloc[:, -1], SHORT.y + SHORT.b)
    np.testing.assert_allclose(predict(model), SHORT.y + SHORT.b)


def test_a_dominated_candidate_stops_after_a_fold_but_a_weak_partner_does_not(race):
    copy, partner = Scripted((2,)), Scripted((0,), other=1.5)
    model, statuses = race({"copy": copy, "best": Scripted((1,)), "partner": partner})
    assert statuses == {"best": "ok", "partner": "ok", "copy": "far_behind"}
    assert (STARTED.count(copy), STARTED.count(partner)) == (1, 6)
    assert list(model.summary.members) == ["best", "partner"]


TREES = {
    "tree_a": Scripted((3, 2, 1), seconds=0.1),
    "tree_copy": Scripted((1.1,), seconds=0.1),
    "tree_b": Scripted((0,), other=1.2, seconds=0.1),
    "tree_c": Scripted((-3, -0.9), other=-1.1, seconds=0.1),
}


@pytest.mark.parametrize("n_splits", [1, 5])
def test_a_bag_averages_the_parts_that_help_each_at_its_own_stage(race, tmp_path, n_splits):
    saved, splits = tmp_path / "out_of_fold.csv", list(KFold().split(SHORT))[:n_splits]
    model, _ = race(TREES, splits=splits, save_predictions=saved, max_models=1)
    assert list(model.summary.members) == ["boosting_bag"]
    expected = SHORT.y + (0.1 * SHORT.b + 0.1 * SHORT.c) / 3
    np.testing.assert_allclose(predict(model), expected)
    validated = pd.read_csv(saved).filter(like="boosting_bag").dropna().squeeze()
    np.testing.assert_allclose(validated, expected[: 100 * n_splits])
    assert STARTED.count(TREES["tree_copy"]) <= n_splits < STARTED.count(TREES["tree_b"])


def test_there_is_no_bag_where_the_best_part_is_better_alone(race):
    _, statuses = race({"tree_a": Scripted((1,)), "tree_b": Scripted((1.01,))})
    assert statuses == {"tree_a": "ok", "tree_b": "ok"}


def test_the_choice_of_a_bags_parts_does_not_flatter_its_honest_loss(race):
    """The columns are noise, so no choice among these can beat the constant on other rows."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("x").assign(y=rng.normal(size=60))
    learners = {f"tree_{column}": OneColumn(column) for column in range(40)}
    summary = race(learners, rows=rows, max_models=1, latency_budget=1e9)[0].summary
    assert list(summary.members) == ["boosting_bag"]
    assert summary.selection_loss < np.mean(rows.y**2) < summary.honest_loss


@pytest.mark.parametrize("limit", range(4, 12))
def test_the_limit_holds_with_the_refits_of_a_bag(race, limit):
    _, statuses = race(TREES, time_limit=limit)
    assert NOW[0] <= limit
    assert ("boosting_bag" in statuses) == (statuses["tree_b"] == "ok")


@pytest.mark.parametrize(("time_limit", "n_splits"), [(1000, 5), (130, 3), (40, 1)])
def test_the_primary_candidates_time_sets_the_number_of_splits(
    race, tmp_path, time_limit, n_splits
):
    primary = Scripted(tuple(np.linspace(2, 1, 10)), seconds=0.1)
    learners = {"fallback": Scripted((3,), seconds=0.01), "primary": primary}
    learners["other"], saved = Scripted((0,), 2.0), tmp_path / "out_of_fold.csv"
    model, _ = race(learners, time_limit=time_limit, rows=LONG, save_predictions=saved)
    assert (model.summary.n_folds, len(pd.read_csv(saved).dropna())) == (
        n_splits,
        800 * n_splits,
    )
    assert STARTED.count(primary) == n_splits + 1
    assert list(model.summary.members) == ["primary", "other"]
    assert any("Time allowed only" in note for note in model.summary.notes) == (n_splits < 5)


@dataclass(frozen=True)
class SlowToRefit(Scripted):
    def stages(self, train, *arguments):
        for stage in super().stages(train, *arguments):
            yield stage
            NOW[0] += 30 * (len(train) == len(LONG))


def test_the_validated_model_ships_in_place_of_a_refit_that_is_cut_short(race):
    rows = np.arange(len(LONG))
    learners = {"path": SlowToRefit((4, 3, 2, 1), seconds=0.01)}
    model, _ = race(learners, time_limit=50, rows=LONG, splits=[(rows[800:], rows[:800])])
    np.testing.assert_allclose(predict(model), SHORT.y + SHORT.b)
    assert model.summary.notes[-1].startswith("Not refitted: path.")


@pytest.mark.parametrize(("n_validated", "n_fits"), [(200, 1), (300, 2)])
def test_a_model_of_nearly_all_the_rows_is_not_refitted(race, n_validated, n_fits):
    rows = np.arange(len(LONG))
    race({"only": Scripted((1,))}, rows=LONG, splits=[(rows[n_validated:], rows[:n_validated])])
    assert len(STARTED) == n_fits


def test_under_a_latency_budget_no_candidate_is_pruned(race):
    _, statuses = race({"copy": Scripted((2,)), "best": Scripted((1,))}, latency_budget=1e9)
    assert statuses == {"best": "ok", "copy": "ok"}


def test_spare_time_goes_to_families_that_do_well_or_are_untried(race):
    learners = {"good": (1,), "bad": (3,), "good_2": (0.9,), "bad_2": (0.1,), "new": (0.8,)}
    learners = {name: Scripted(path) for name, path in learners.items()}
    model, statuses = race(learners, list(learners)[2:], time_limit=100)
    assert set(statuses) == {"good", "bad", "good_2", "new"}
    assert list(model.summary.members) == ["new"]


def test_spare_time_buys_further_candidates(race):
    learners = {f"c_{i}": Scripted((1 - i / 20,), seconds=1) for i in range(10)}
    tried = [len(race(learners, list(learners)[3:], time_limit=t)[1]) for t in (None, 30, 100)]
    assert tried == [3, 4, 10]


@pytest.mark.parametrize("limit", [15, 40, 120, 400])
def test_the_limit_holds_with_the_refit(race, limit):
    endless = tuple(1 / np.arange(1, 500))
    learners = {
        "quick": Scripted((2,), seconds=0.2),
        "endless": Scripted(endless, other=0.5, seconds=0.5),
        "too_slow": Scripted((0,), seconds=100),
        "also_endless": Scripted(endless, other=-0.4, seconds=1),
    }
    model, statuses = race(learners, time_limit=limit)
    assert 0.4 * limit < NOW[0] <= limit
    assert "endless" in list(model.summary.members)
    assert statuses["too_slow"] == "out_of_time"


@pytest.mark.whole_portfolio
@pytest.mark.parametrize("limit", [4, 15])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_real_learners_hold_the_limit(monkeypatch, task, limit):
    """Each look at the clock takes 10 ms, so trees and steps cost far more than their estimates."""
    looks = count()
    use_clock(monkeypatch, lambda: next(looks) / 100)
    y = SHORT.a + SHORT.b * SHORT.c + SHORT.d
    rows = SHORT.assign(y=y if task == "regression" else y > 0).drop(columns="d")
    summary = fit_table(rows, "y", time_limit=limit, independent=True, n_jobs=1).summary
    assert limit / 2 < next(looks) / 100 <= limit
    assert "out_of_time" in {line.status for line in summary.leaderboard}
    assert summary.honest_loss < 0.9 * summary.constant_loss


def test_a_variant_gets_the_time_that_it_needs_or_none(race):
    def steady(last):
        return Scripted(tuple(np.linspace(3, last, 10)), seconds=0.1)

    learners = {"c": steady(1), **{f"c_{i}": steady(0.9 - i / 100) for i in range(8)}}
    model, statuses = race(learners, list(learners)[1:], time_limit=25)
    assert 2 < len(statuses) < len(learners)
    assert set(statuses.values()) == {"ok"}
    assert model.summary.leaderboard[0].name == f"c_{len(statuses) - 2}"


def test_a_first_run_takes_the_same_course_as_a_later_one(race, monkeypatch):
    learners = {f"c{i}": Scripted((3, 2, 1 - i / 20), seconds=0.5) for i in range(8)}
    later, _ = race(learners, time_limit=30)
    seconds = NOW[0]
    instead_of_compiling(monkeypatch, lambda: NOW.__setitem__(0, NOW[0] + 25))
    first, _ = race(learners, time_limit=30)
    assert NOW[0] == pytest.approx(seconds + 25)
    assert 1 < sum(line.status == "ok" for line in first.summary.leaderboard) < len(learners)
    np.testing.assert_array_equal(predict(first), predict(later))


@dataclass(frozen=True)
class Stalling(Scripted):
    """It claims to be quick, but the stage after its `noises` would take a day."""

    def stages(self, *arguments):
        yield from super().stages(*arguments)
        for _ in range(864_000):
            NOW[0] += 0.1
            raise_if_late()


def test_a_stage_far_slower_than_its_estimate_is_interrupted(race):
    learners = {
        "first": Stalling((3,), seconds=0.1),
        "never": Stalling((), seconds=0.1),
        "twice": Stalling((2, 1), seconds=0.1),
    }
    model, statuses = race(learners, time_limit=60)
    assert NOW[0] <= 60
    assert statuses == {"first": "ok", "never": "out_of_time", "twice": "ok"}
    np.testing.assert_allclose(predict(model), SHORT.y + SHORT.b)


def test_with_no_time_at_all_there_is_still_a_model(race):
    with pytest.warns(StarhullWarning, match=r"exceeded by 6\.2 s.* a took 1\.0 s a fit"):
        model, statuses = race({n: Scripted((2, 1), seconds=1) for n in "ab"}, time_limit=1e-3)
    assert (list(model.summary.members), statuses) == (["a"], {"a": "ok", "b": "out_of_time"})


def test_a_candidate_that_fails_is_named_and_the_race_goes_on(race):
    with pytest.warns(StarhullWarning, match="broken: predicted NaN"):
        model, _ = race({"broken": Scripted((np.nan,)), "sound": Scripted((1,))}, time_limit=9)
    assert list(model.summary.members) == ["sound"]


def test_a_rerun_repeats_only_the_fits_that_time_cut_short(race, tmp_path):
    learners = {"path": Scripted((5, 4, 3, 2, 1), seconds=1)}
    race(learners, cache=tmp_path, time_limit=15)
    model, _ = race(learners, cache=tmp_path)
    assert len(STARTED) == 6
    np.testing.assert_allclose(predict(model), SHORT.y + SHORT.b)
    again, _ = race(learners, cache=tmp_path)
    assert (STARTED, again.summary.leaderboard) == ([], model.summary.leaderboard)


def test_a_refit_that_is_cut_short_warns(race):
    @dataclass(frozen=True)
    class HeldUp(Scripted):
        def stages(self, train, *arguments):
            NOW[0] += 100 * (len(train) == 500)
            return super().stages(train, *arguments)

    with pytest.warns(StarhullWarning) as told:
        race({"late": HeldUp((3, 2, 1), seconds=0.1)}, time_limit=60)
    assert any("cut short the refit of late" in str(warning.message) for warning in told)


def test_a_quick_model_is_whole_however_short_the_limit(race):
    model, _ = race({"quick": Scripted((3, 2, 1), seconds=0.01)}, time_limit=1e-3)
    np.testing.assert_allclose(predict(model), SHORT.y + SHORT.b)


def test_a_learner_that_cannot_train_the_loss_is_skipped_by_name(monkeypatch):
    use_candidates(monkeypatch, "linear", "extra_trees")
    lines = fit_table(SHORT[["a", "y"]][:60], "y", loss=Absolute()).summary.leaderboard
    assert [(line.name, line.status) for line in lines] == [
        ("linear", "ok"),
        ("extra_trees", "unsupported_loss"),
    ]
