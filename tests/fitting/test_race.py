"""The race, run with learners whose quality and speed the tests set, on a clock that they move."""

from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from starhull import StarhullWarning
from starhull._runtime import _clock
from starhull._runtime._clock import Deadline, raise_if_late
from starhull.fitting import _candidates, _fit
from starhull.fitting._fit import fit_task
from starhull.fitting._fit_table import fit_table
from starhull.fitting._options import FitOptions
from starhull.fitting._sizing import size_fit
from starhull.fitting._task import TableTask
from starhull.fitting.learners._base import GraphModel, Learner, Stage, TableSize
from starhull.fitting.learners._forest import ExtraTrees
from starhull.fitting.learners._linear import Linear
from starhull.fitting.selection._fitting import draw_splits
from starhull.fitting.selection._race import Candidate
from starhull.graph._numeric import Affine
from starhull.losses import Absolute, Squared
from starhull.losses._lookup import objective_of
from starhull.tables._features import Feature
from starhull.tables._roles import Roles
from starhull.tables._schema import Schema
from starhull.tables._training import TrainingTable
from tests.tabular import dataset

NOW, STARTED = [0.0], []
TRUTH, FIRST_NOISE, SECOND_NOISE = np.eye(3)
X = np.random.default_rng(0).normal(size=(500, 3))
LONG = np.random.default_rng(0).normal(size=(4000, 3))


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


class Outcome(NamedTuple):
    members: list
    best: str
    out_of_fold: dict
    predict: object
    leaderboard: tuple
    summary: object


@pytest.fixture
def race(monkeypatch):
    monkeypatch.setattr(_clock, "monotonic", lambda: NOW[0])

    def run(learners, parents=None, time_limit=None, X=X, splits=None, **options):
        NOW[0], STARTED[:] = 0.0, []
        candidates = {
            name: Candidate(one, (parents or {}).get(name, ()), is_favourite=name == "favourite")
            for name, one in learners.items()
        }
        monkeypatch.setattr(_candidates, "default_portfolio", lambda *_: candidates)
        schema = Schema("y", "regression", None, [Feature(name) for name in "abc"], [])
        table = TrainingTable(schema, dataset(X, X[:, 0]), [], np.arange(len(X)))
        splits = draw_splits(splits or KFold().split(X), len(X))
        task = TableTask(
            table,
            splits,
            size_fit(TableSize.of(table.data), np.inf),
            objective_of(Squared(), 0),
            None,
            [],
        )
        deadline = Deadline.from_time_limit(time_limit)
        model = fit_task(task, FitOptions(deadline=deadline, roles=Roles(), n_jobs=1, **options))
        mixture, predictions, _ = model._diagnostics.out_of_fold
        board = model.summary.leaderboard
        found = Outcome(
            mixture.members,
            mixture.best,
            predictions,
            model._predictor.predict,
            board,
            model.summary,
        )
        return found, {line.name: line.status for line in board}

    return run


def test_the_best_stage_serves_the_folds_and_the_refit(race):
    found, _ = race({"path": Scripted((3, 2, 1, 1.5, 2, 3, 0))})
    np.testing.assert_allclose(found.out_of_fold["path"], X[:, 0] + X[:, 1])
    np.testing.assert_allclose(found.predict(X), X[:, 0] + X[:, 1])


def test_a_hopeless_candidate_stops_after_a_fold_but_a_weak_partner_does_not(race):
    copy, partner = Scripted((2,)), Scripted((0,), other=1.5)
    found, failures = race({"copy": copy, "best": Scripted((1,)), "partner": partner})
    assert failures == {"best": "ok", "partner": "ok", "copy": "far_behind"}
    assert (STARTED.count(copy), STARTED.count(partner)) == (1, 6)
    assert found.members == ["best", "partner"]


def test_with_no_time_limit_only_the_best_pairs_finish_on_a_long_table(race):
    learners = {f"close{i}": Scripted((1 + i / 500,)) for i in (7, 0, 1, 2, 3, 4, 5, 6)}
    learners["partner"] = Scripted((0,), other=1.5)
    found, statuses = race(learners, X=LONG)
    finished = [name for name, status in statuses.items() if status == "ok"]
    assert finished == ["close0", "close1", "close7", "partner"]  # The first always does.
    assert (statuses["close2"], statuses["close3"]) == ("outranked", "outranked")
    assert (STARTED.count(learners["close2"]), STARTED.count(learners["close3"])) == (2, 1)
    assert found.members == ["close0", "partner"]
    assert "outranked" not in race(learners, X=LONG, max_models=None)[1].values()


@pytest.mark.parametrize(("time_limit", "n_splits"), [(1000, 5), (130, 3), (40, 1)])
def test_the_favourites_time_sets_the_number_of_splits(race, time_limit, n_splits):
    favourite = Scripted(tuple(np.linspace(2, 1, 10)), seconds=0.1)
    learners = {"fallback": Scripted((3,), seconds=0.01), "favourite": favourite}
    found, _ = race(learners | {"other": Scripted((0,), 2.0)}, time_limit=time_limit, X=LONG)
    assert (found.summary.n_folds, len(found.out_of_fold["other"])) == (n_splits, 800 * n_splits)
    assert STARTED.count(favourite) == n_splits + 1
    assert found.members == ["favourite", "other"]
    assert any("Time allowed only" in note for note in found.summary.notes) == (n_splits < 5)


@dataclass(frozen=True)
class SlowToRefit(Scripted):
    def stages(self, train, *arguments):
        for stage in super().stages(train, *arguments):
            yield stage
            NOW[0] += 30 * (len(train) == len(LONG))


def test_the_validated_model_ships_in_place_of_a_refit_that_is_cut_short(race):
    rows = np.arange(len(LONG))
    learners = {"path": SlowToRefit((4, 3, 2, 1), seconds=0.01)}
    found, _ = race(learners, time_limit=50, X=LONG, splits=[(rows[800:], rows[:800])])
    np.testing.assert_allclose(found.predict(X), X[:, 0] + X[:, 1])
    assert found.summary.notes[-1].startswith("Not refitted: path.")


@pytest.mark.parametrize(("n_validated", "n_fits"), [(100, 1), (200, 2)])
def test_a_model_of_nearly_all_the_rows_is_not_refitted(race, n_validated, n_fits):
    rows = np.arange(len(LONG))
    race({"only": Scripted((1,))}, X=LONG, splits=[(rows[n_validated:], rows[:n_validated])])
    assert len(STARTED) == n_fits


def test_under_a_latency_budget_no_candidate_is_hopeless(race):
    _, failures = race({"copy": Scripted((2,)), "best": Scripted((1,))}, latency_budget=1e9)
    assert failures == {"best": "ok", "copy": "ok"}


def test_only_those_that_do_well_are_refined(race):
    learners = {"good": (1,), "bad": (3,), "good2": (0.9,), "bad2": (0.1,), "good3": (0.8,)}
    parents = {"good2": ("good",), "bad2": ("bad",), "good3": ("good2",)}
    found, failures = race({name: Scripted(path) for name, path in learners.items()}, parents)
    assert set(failures) == {"good", "bad", "good2", "good3"}
    assert found.members == ["good3"]


def test_spare_time_buys_further_candidates(race):
    learners = {f"c{i}": Scripted((1 - i / 20,), seconds=1) for i in range(10)}
    parents = {f"c{i + 1}": (f"c{i}",) for i in range(9)}
    tried = [len(race(learners, parents, time_limit=limit)[1]) for limit in (None, 30, 100)]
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
    found, failures = race(learners, time_limit=limit)
    assert 0.4 * limit < NOW[0] <= limit
    assert "endless" in found.members
    assert failures["too_slow"] == "out_of_time"


def test_a_refinement_gets_the_time_that_it_needs_or_none(race):
    def steady(last):
        return Scripted(tuple(np.linspace(3, last, 10)), seconds=0.1)

    learners = {"first": steady(1), **{f"next{i}": steady(0.9 - i / 100) for i in range(8)}}
    parents = dict.fromkeys(list(learners)[1:], tuple(learners))
    found, failures = race(learners, parents, time_limit=25)
    assert 2 < len(failures) < len(learners)
    assert set(failures.values()) == {"ok"}
    assert found.best == f"next{len(failures) - 2}"


def test_a_first_run_takes_the_same_course_as_a_later_one(race, monkeypatch):
    learners = {f"c{i}": Scripted((3, 2, 1 - i / 20), seconds=0.5) for i in range(8)}
    later, _ = race(learners, time_limit=30)
    seconds = NOW[0]
    monkeypatch.setattr(_fit, "compile_for", lambda *_, **__: NOW.__setitem__(0, NOW[0] + 25))
    first, _ = race(learners, time_limit=30)
    assert NOW[0] == pytest.approx(seconds + 25)
    assert 1 < sum(line.status == "ok" for line in first.leaderboard) < len(learners)
    np.testing.assert_array_equal(first.predict(X), later.predict(X))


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
    found, statuses = race(learners, time_limit=60)
    assert NOW[0] <= 60
    assert statuses == {"first": "ok", "never": "out_of_time", "twice": "ok"}
    np.testing.assert_allclose(found.predict(X), X[:, 0] + X[:, 1])


def test_with_no_time_at_all_there_is_still_a_model(race):
    with pytest.warns(StarhullWarning, match=r"exceeded by 6\.2 s.* a took 1\.0 s a fit"):
        found, failures = race({n: Scripted((2, 1), seconds=1) for n in "ab"}, time_limit=1e-3)
    assert (found.members, failures) == (["a"], {"a": "ok", "b": "out_of_time"})


def test_a_candidate_that_fails_is_named_and_the_race_goes_on(race):
    with pytest.warns(StarhullWarning, match="broken: predicted NaN"):
        found, _ = race({"broken": Scripted((np.nan,)), "sound": Scripted((1,))}, time_limit=9)
    assert found.members == ["sound"]


def test_a_rerun_repeats_only_the_fits_that_time_cut_short(race, tmp_path):
    learners = {"path": Scripted((5, 4, 3, 2, 1), seconds=1)}
    race(learners, cache=tmp_path, time_limit=15)
    found, _ = race(learners, cache=tmp_path)
    assert len(STARTED) == 6
    np.testing.assert_allclose(found.predict(X), X[:, 0] + X[:, 1])
    again, _ = race(learners, cache=tmp_path)
    assert (STARTED, again.leaderboard) == ([], found.leaderboard)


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
    found, _ = race({"quick": Scripted((3, 2, 1), seconds=0.01)}, time_limit=1e-3)
    assert found.predict(np.array([[0.0, 1.0, 0.0]])) == [1]


def test_a_learner_that_cannot_train_the_loss_is_skipped_by_name():
    table = pd.DataFrame({"a": X[:60, 0], "y": X[:60, 0] + X[:60, 1]})
    forest = Candidate(ExtraTrees(n_estimators=5, min_samples_leaf=1, max_features=1.0))
    candidates = {"linear": Candidate(Linear()), "forest": forest}
    with patch.object(_candidates, "default_portfolio", lambda *_: candidates):
        lines = fit_table(table, "y", loss=Absolute()).summary.leaderboard
    assert [(line.name, line.status) for line in lines] == [
        ("linear", "ok"),
        ("forest", "unsupported_loss"),
    ]
