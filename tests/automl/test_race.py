"""The race, run with learners whose quality and speed the tests set, on a clock that they move."""

from dataclasses import dataclass

import numpy as np
import pytest

from starhull import StarhullWarning, StarRegressor
from starhull._runtime import _clock
from starhull.automl import _mix, _race
from starhull.automl._portfolio import Entry
from starhull.graph._numeric import Affine
from starhull.learners import _staged
from starhull.learners._lesson import Learner, Stage
from starhull.losses import Squared
from starhull.selection._runner import Runner

NOW, STARTED = [0.0], []
TRUTH, FIRST_NOISE, SECOND_NOISE = np.eye(3)


@dataclass(frozen=True)
class Scripted(Learner):
    """A stage predicts the truth, plus that much of one noise and `other` of another."""

    noises: tuple
    other: float = 0.0
    seconds: float = 0.0

    def start_seconds(self, size):
        return self.seconds or 1e-3

    def stages(self, lesson, watched, rng):
        STARTED.append(self)
        for noise in self.noises:
            NOW[0] += self.seconds * len(lesson.y) / 400
            weights = TRUTH + noise * FIRST_NOISE + self.other * SECOND_NOISE
            yield Stage.of(Affine(weights[:, None], np.zeros(1)), watched)


@pytest.fixture
def race(monkeypatch):
    for module, name in [(_clock, "monotonic"), *((m, "time") for m in (_race, _staged))]:
        monkeypatch.setattr(module, name, lambda: NOW[0])

    def run(learners, after=None, latency_budget=None, **options):
        NOW[0], STARTED[:] = 0.0, []
        entries = {
            name: Entry(learner, learner.start_seconds(None), (after or {}).get(name, ()))
            for name, learner in learners.items()
        }
        monkeypatch.setattr(_mix, "default_portfolio", lambda *_: entries)
        X = np.random.default_rng(0).normal(size=(500, 3))
        star = StarRegressor(
            None, loss=Squared(), latency_budget=latency_budget, keep_predictions=True
        )
        rows = {"sample_weight": None, "groups": None, "n_categories": [0] * 3}
        runner = Runner(**options)
        _mix.fit_star(star, X, X[:, 0], **rows, runner=runner, seed=0, will_certify=False)
        return star, {entry.name: entry.failure for entry in star.leaderboard_}

    return run


def test_the_best_stage_serves_the_folds_and_the_refit(race):
    star, _ = race({"path": Scripted((3, 2, 1, 1.5, 2, 3, 0))})
    X = np.random.default_rng(0).normal(size=(500, 3))
    np.testing.assert_allclose(star.held_out_.predictions["path"], X[:, 0] + X[:, 1])
    np.testing.assert_allclose(star.predict(X), X[:, 0] + X[:, 1])


def test_a_hopeless_candidate_stops_after_a_fold_but_a_weak_partner_does_not(race):
    copy, partner = Scripted((2,)), Scripted((0,), other=1.5)
    star, failures = race({"copy": copy, "best": Scripted((1,)), "partner": partner})
    assert failures == {"best": None, "partner": None, "copy": _race.FAR_BEHIND}
    assert (STARTED.count(copy), STARTED.count(partner)) == (1, 6)
    assert star.mixture_.members == ["best", "partner"]


def test_under_a_latency_budget_no_candidate_is_hopeless(race):
    _, failures = race({"copy": Scripted((2,)), "best": Scripted((1,))}, latency_budget=1e9)
    assert failures == {"best": None, "copy": None}


def test_only_those_that_do_well_are_followed_up(race):
    learners = {"good": (1,), "bad": (3,), "good2": (0.9,), "bad2": (0.1,), "good3": (0.8,)}
    after = {"good2": ("good",), "bad2": ("bad",), "good3": ("good2",)}
    star, failures = race({name: Scripted(path) for name, path in learners.items()}, after)
    assert set(failures) == {"good", "bad", "good2", "good3"}
    assert star.mixture_.members == ["good3"]


def test_spare_time_buys_further_candidates(race):
    learners = {f"c{i}": Scripted((1 - i / 20,), seconds=1) for i in range(10)}
    after = {f"c{i + 1}": (f"c{i}",) for i in range(9)}
    tried = [len(race(learners, after, time_limit=limit)[1]) for limit in (None, 30, 100)]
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
    star, failures = race(learners, time_limit=limit)
    assert 0.4 * limit < NOW[0] <= limit
    assert "endless" in star.mixture_.members
    assert failures["too_slow"] == _clock.OUT_OF_TIME


def test_a_follow_up_gets_the_time_that_it_needs_or_none(race):
    def steady(last):
        return Scripted(tuple(np.linspace(3, last, 10)), seconds=0.1)

    learners = {"first": steady(1), **{f"next{i}": steady(0.9 - i / 100) for i in range(8)}}
    after = dict.fromkeys(list(learners)[1:], tuple(learners))
    star, failures = race(learners, after, time_limit=25)
    assert 2 < len(failures) < len(learners)
    assert set(failures.values()) == {None}
    assert star.mixture_.best == f"next{len(failures) - 2}"


def test_compiling_is_not_taken_from_a_candidates_time(race, monkeypatch):
    @dataclass(frozen=True)
    class Cold(Scripted):
        def stages(self, *arguments):
            NOW[0] += 20 * (not STARTED)
            return super().stages(*arguments)

    monkeypatch.setattr(_staged, "seconds_compiling", lambda: 20 * bool(STARTED))
    monkeypatch.setattr(_mix, "seconds_compiling", _staged.seconds_compiling)
    with pytest.warns(StarhullWarning, match="spent 20 s compiling"):
        star, _ = race({"cold": Cold((3, 2, 1), seconds=1)}, time_limit=60)
    X = np.random.default_rng(0).normal(size=(500, 3))
    np.testing.assert_allclose(star.held_out_.predictions["cold"], X[:, 0] + X[:, 1])


def test_with_no_time_at_all_there_is_still_a_model(race):
    star, failures = race({n: Scripted((2, 1), seconds=1) for n in "ab"}, time_limit=1e-3)
    assert (star.mixture_.members, failures) == (["a"], {"a": None, "b": _clock.OUT_OF_TIME})


def test_a_candidate_that_fails_is_named_and_the_race_goes_on(race):
    with pytest.warns(StarhullWarning, match="broken: predicted NaN"):
        star, _ = race({"broken": Scripted((np.nan,)), "sound": Scripted((1,))}, time_limit=9)
    assert star.mixture_.members == ["sound"]


def test_a_rerun_repeats_only_the_fits_that_time_cut_short(race, tmp_path):
    learners = {"path": Scripted((5, 4, 3, 2, 1), seconds=1)}
    race(learners, cache=tmp_path, time_limit=15)
    star, _ = race(learners, cache=tmp_path)
    assert (len(STARTED), star.estimators_[0].last_stage) == (6, 4)
    again, _ = race(learners, cache=tmp_path)
    assert (STARTED, again.leaderboard_) == ([], star.leaderboard_)


def test_a_refit_that_is_cut_short_warns(race):
    @dataclass(frozen=True)
    class HeldUp(Scripted):
        def stages(self, lesson, *arguments):
            NOW[0] += 100 * (len(lesson.y) == 500)
            return super().stages(lesson, *arguments)

    with pytest.warns(StarhullWarning, match="cut short the refit of late"):
        race({"late": HeldUp((3, 2, 1), seconds=0.1)}, time_limit=60)


def test_a_quick_model_is_whole_however_short_the_limit(race):
    star, _ = race({"quick": Scripted((3, 2, 1), seconds=0.01)}, time_limit=1e-3)
    assert star.estimators_[0].predict(np.array([[0.0, 1.0, 0.0]])) == [1]
