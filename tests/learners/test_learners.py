"""What holds for every learner."""

import numpy as np
import pytest

from starhull.data._target import Target
from starhull.learners import _codes, _smooth, _staged
from starhull.learners._boosting import Boosting
from starhull.learners._borrowed import ExtraTrees, StarGLM
from starhull.learners._lesson import make_lesson
from starhull.learners._network import Network
from starhull.learners._smooth import Additive, Kernel, Linear
from starhull.learners._staged import Job, StagedClassifier, StagedRegressor
from starhull.losses import Absolute, Log, PoissonDeviance, Squared
from starhull.selection._fitting import Allowance

LEARNERS = {
    "linear": Linear(),
    "spline": Additive(),
    "kernel": Kernel(n_landmarks=40, n_steps=10, batch_size=50),
    "gauss": Kernel(n_landmarks=40, n_steps=5, batch_size=50, is_smooth=True, on_splines=False),
    "boosting": Boosting(depth=3, rate=0.2, most_rounds=60),
    "on_spline": Boosting(depth=2, rate=0.2, most_rounds=20, from_spline=True),
    "network": Network(hidden=(16,), most_steps=150, n_networks=2, n_ramps=3),
    "trees": ExtraTrees(n_trees=10, leaf_rows=3, column_share=1.0),
    "star_glm": StarGLM(),
}
TASKS = {
    "two": (2, Log()),
    "three": (3, Log()),
    "squared": (0, Squared()),
    "absolute": (0, Absolute()),
    "poisson": (0, PoissonDeviance()),
}
CASES = [(n, t) for n in LEARNERS for t in TASKS if n != "star_glm" or TASKS[t][0]]


def table(task, n_rows=400):
    """A timestamp, a number with gaps, a category, a flag, and a column that is all but empty."""
    rng = np.random.default_rng(0)
    a, b, code = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(0, 4, n_rows)
    signal = a + (code == 2) + rng.normal(size=n_rows) * 0.2
    X = np.column_stack([1.7e18 + 1e9 * a, np.where(b > 1, np.nan, b), code, b > 0, a * np.nan])
    X[-1, -1] = 5.0
    n_classes = TASKS[task][0]
    y = np.digitize(signal, [0.0, 1.0][: n_classes - 1]) if n_classes else 1e6 * np.exp(signal / 3)
    return X, y


def make(name, task, **options):
    n_classes, loss = TASKS[task]
    kind = StagedClassifier if n_classes else StagedRegressor
    return kind(LEARNERS[name], Job((0, 0, 4, 0, 0), n_classes, loss, seed=0), **options)


def answers(model, X):
    if not model.job.n_classes:
        return model.predict(X)
    return model.predict_proba(X) if model.job.n_classes > 2 else model.predict_proba(X)[:, 1]


def watch(task, X, y):
    n_classes, loss = TASKS[task]
    return X, Target(y=y, loss=loss, classes=np.arange(n_classes) if n_classes else None)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_it_learns_and_a_refit_repeats_the_watched_stage(name, task):
    X, y = table(task)
    X_test, truth = watched = watch(task, X[300:], y[300:])
    stages = make(name, task).fit_in_stages(X[:300], y[:300], watched, Allowance())
    risks = [truth.losses(prediction).mean() for prediction in stages.predictions]
    assert min(risks) < 0.65 * truth.losses(truth.repeat(truth.best_constant())).mean()

    best = int(np.argmin(risks))
    refitted = make(name, task, last_stage=best).fit(X[:300], y[:300])
    np.testing.assert_allclose(answers(refitted, X_test), stages.predictions[best], 1e-4, 1e-5)
    odd = np.array([[np.nan] * 5, [1e300, -1e300, 99, 7, 1e300]])
    assert np.isfinite(answers(refitted, odd)).all()


@pytest.mark.parametrize("name", LEARNERS)
def test_a_class_that_the_rows_lack_gets_a_small_share(name):
    X, y = table("three", 120)
    chances = make(name, "three", last_stage=4).fit(X[y < 2], y[y < 2]).predict_proba(X[y < 2])
    assert chances.shape[1] == 3
    assert chances[:, 2].mean() < 0.05


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "star_glm"])
def test_a_constant_target_is_predicted(name):
    X, _ = table("squared", 20)
    model = make(name, "squared", last_stage=1).fit(X, np.full(20, 7.0))
    np.testing.assert_array_equal(model.predict(X), 7.0)


@pytest.mark.parametrize("name", ["linear", "spline", "kernel", "boosting", "network", "trees"])
def test_weights_decide_between_conflicting_rows(name):
    X, _ = table("squared", 100)
    y, weights = np.repeat([0.0, 1.0, 50.0], 100), np.repeat([1.0, 9.0, 0.0], 100)
    model = make(name, "squared", last_stage=2).fit(np.tile(X, (3, 1)), y, weights)
    assert model.predict(X).mean() == pytest.approx(0.9, abs=0.04)


def test_a_fit_that_is_out_of_time_keeps_its_first_stage():
    X, y = table("two")
    stages = make("boosting", "two").fit_in_stages(X, y, watch("two", X, y), Allowance(until=0))
    assert (len(stages.predictions), stages.was_cut) == (1, True)


def test_early_stages_are_forgotten_when_they_are_large(monkeypatch):
    monkeypatch.setattr(_staged, "_MOST_VALUES_KEPT", 1)
    X, y = table("two")
    kept = make("boosting", "two").fit_in_stages(X, y, watch("two", X, y), Allowance()).predictions
    assert len({id(stage) for stage in kept}) == 5 < len(kept)


def test_a_long_table_is_sampled_without_losing_a_rare_class(monkeypatch):
    monkeypatch.setattr(_smooth, "_MOST_CELLS", 500)
    X, y = table("three")
    y[1:] = np.minimum(y[1:], 1)
    y[0] = 2
    stages = make("linear", "three").fit_in_stages(X, y, watch("three", X, y), Allowance())
    assert np.mean(stages.predictions[-1].argmax(axis=1) == y) > 0.85


def test_a_wide_table_keeps_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(300, 50))
    y = X[:, 7] ** 2 + X[:, 31]
    lesson = make_lesson(X, y, np.ones(300), np.zeros(50, int), 0, Squared(), log_link=False)
    assert [profile.column for profile in _codes.profile_columns(lesson, 2)] == [7, 31]
