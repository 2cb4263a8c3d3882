"""What holds for every learner."""

from collections import Counter
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from sklearn.ensemble import ExtraTreesRegressor

from starhull._runtime import Deadline, OutOfTime, interrupted_at
from starhull.fitting.learners import _base, _boosting, _column_stats, _linear
from starhull.fitting.learners._base import TableSize, TrainingSet
from starhull.fitting.learners._boosting import Boosting
from starhull.fitting.learners._feature_matrix import Numbers
from starhull.fitting.learners._forest import ExtraTrees
from starhull.fitting.learners._kernel import Kernel
from starhull.fitting.learners._linear import Additive, Linear
from starhull.fitting.learners._neighbours import NeighbourBoosting
from starhull.fitting.learners._network import Network
from starhull.fitting.learners._star_glm import StarGLM
from starhull.fitting.selection._job import TimeBudget
from starhull.graph import _combinators, apply_part
from starhull.losses import Absolute, Log, PoissonDeviance, Power, Squared, objective_of
from tests.internals import use_clock
from tests.losses.test_objectives import EXAMPLES
from tests.tabular import dataset, fit_alone, fit_learner

LEARNERS = {
    "linear": Linear(),
    "spline": Additive(),
    "kernel": Kernel(n_landmarks=40, n_steps=10, batch_size=50),
    "gauss": Kernel(n_landmarks=40, n_steps=5, batch_size=50, is_gaussian=True, on_splines=False),
    "boosting": Boosting(depth=3, learning_rate=0.2, max_iter=60),
    "on_spline": Boosting(depth=2, learning_rate=0.2, max_iter=20, init_additive=True),
    "network": Network(hidden=(16,), max_steps=150, n_networks=2, n_pieces=3),
    "muon": Network(hidden=(16,), max_steps=150, n_networks=2, optimizer="muon", penalty=0.2),
    "neighbours": NeighbourBoosting(depth=3, learning_rate=0.2, max_iter=40),
    "trees": ExtraTrees(n_estimators=10, min_samples_leaf=3, max_features=1.0),
    "star_glm": StarGLM(),
}
TASKS = {
    "two": (2, Log()),
    "three": (3, Log()),
    "squared": (0, Squared()),
    "absolute": (0, Absolute()),
    "power": (0, Power(4)),
    "poisson": (0, PoissonDeviance()),
}
CASES = [
    (n, t)
    for n in LEARNERS
    for t in TASKS
    if LEARNERS[n].can_train(objective_of(TASKS[t][1], TASKS[t][0]))
]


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


def make(task, X, y, weights=None):
    return dataset(X, y, (0, 0, 4, 0, 0), TASKS[task][0], sample_weight=weights)


def fit(name, task, X, y, weights=None, **options):
    return fit_learner(LEARNERS[name], make(task, X, y, weights), TASKS[task][1], **options)


FIRST, LAST = np.arange(300), np.arange(300, 400)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_it_learns_and_a_refit_repeats_the_validated_stage(name, task):
    X, y = table(task)
    validated = fit(name, task, X, y, train=FIRST, validation=LAST)
    stages = validated.stage_predictions or [validated.prediction]
    objective, truth = (
        objective_of(TASKS[task][1], TASKS[task][0]),
        make(task, X, y).target.take(LAST),
    )
    risks = [objective.row_losses(prediction, truth.y).mean() for prediction in stages]
    constant = truth.repeat(truth.best_constant(objective))
    assert min(risks) < 0.65 * objective.row_losses(constant, truth.y).mean()
    best = int(np.argmin(risks))
    refitted = fit(name, task, X[FIRST], y[FIRST], last_stage=best).model
    np.testing.assert_allclose(refitted.predict(X[LAST]), stages[best], 1e-4, 1e-5)
    odd = np.array([[np.nan] * 5, [1e300, -1e300, 99, 7, 1e300]])
    assert np.isfinite(refitted.predict(odd)).all()


@pytest.mark.parametrize("name", ["spline", "kernel"])
def test_what_is_validated_beyond_the_fitted_range_is_what_ships(name):
    """Two near copies get large linear terms, which the shipped splines limit out there."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.append(rng.uniform(-1, 1, 300), rng.uniform(-3, 3, 100))] * 2)
    X[:, 1] += 0.01 * rng.normal(size=400)
    data = dataset(X, np.sin(3 * X[:, 0]) + 0.001 * rng.normal(size=400))
    objective = objective_of(Squared(), 0)
    for stage in LEARNERS[name].stages(data.take(FIRST), data.take(LAST), objective, 1):
        np.testing.assert_allclose(stage.prediction, stage.build().predict(X[LAST]), atol=1e-6)


@pytest.mark.parametrize("name", ["linear", "spline", "kernel", "boosting", "network"])
@pytest.mark.parametrize("loss", [Absolute(), Power(1.5), Power(4)], ids=repr)
def test_it_minimises_the_loss_asked_for_and_not_the_squared_error(name, loss):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"x": np.arange(2000) % 2}), rng.exponential(size=2000)
    best = minimize_scalar(lambda constant: loss.value(constant, y).mean()).x
    output = fit_alone(LEARNERS[name], X.assign(y=y), loss=loss).predict(X).to_numpy().mean()
    assert abs(output - best) < 0.3 * abs(y.mean() - best)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_class_that_the_rows_lack_gets_a_small_share(name):
    X, y = table("three", 120)
    chances = fit(name, "three", X[y < 2], y[y < 2], last_stage=4).model.predict(X[y < 2])
    assert chances.shape[1] == 3
    assert chances[:, 2].mean() < 0.05


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "star_glm"])
def test_a_constant_target_is_predicted(name):
    X, _ = table("squared", 20)
    model = fit(name, "squared", X, np.full(20, 7.0), last_stage=1).model
    np.testing.assert_array_equal(model.predict(X), 7.0)


@pytest.mark.parametrize("name", ["linear", "spline", "kernel", "boosting", "network", "trees"])
def test_weights_decide_between_conflicting_rows(name):
    X = pd.DataFrame(np.tile(table("squared", 100)[0][:, 1:4], (3, 1)), columns=["a", "b", "c"])
    y, weights = np.repeat([0.0, 1.0, 50.0], 100), np.repeat([1.0, 9.0, 0.0], 100)
    model = fit_alone(LEARNERS[name], X.assign(y=y, w=weights), weight="w", task="regression")
    assert model.predict(X).to_numpy().mean() == pytest.approx(0.9, abs=0.04)


def test_a_fit_that_is_out_of_time_keeps_its_first_stage():
    late = fit("boosting", "two", *table("two"), validation=LAST, budget=TimeBudget(0.0))
    assert (len(late.stage_predictions), late.was_cut_short) == (1, True)


def test_early_stages_are_forgotten_when_they_are_large(monkeypatch):
    monkeypatch.setattr("starhull.fitting.selection._job._MAX_STAGE_VALUES", 1)
    stages = fit("boosting", "two", *table("two"), validation=LAST).stage_predictions
    assert len({id(stage) for stage in stages}) == 5 < len(stages)


def test_a_long_table_is_sampled_without_losing_a_rare_class(monkeypatch):
    monkeypatch.setattr(_linear, "MAX_CELLS", 500)
    X, y = table("three")
    y[1:] = np.minimum(y[1:], 1)
    y[0] = 2
    stages = fit("linear", "three", X, y, validation=np.arange(400)).stage_predictions
    assert np.mean(stages[-1].argmax(axis=1) == y) > 0.85


def test_trees_whose_splits_serve_a_few_classes_learn_all_of_many_as_well(monkeypatch):
    rng, rows = np.random.default_rng(0), np.arange(1500)
    y = rng.choice(20, len(rows), p=[0.32] * 2 + [0.02] * 18)
    data = dataset(rng.normal(size=(20, 8))[y] + rng.normal(size=(len(y), 8)), y, n_classes=20)
    trees, losses = Boosting(depth=4, learning_rate=0.1, max_iter=200), []
    for n_scores in (_boosting._MAX_SCORES_PER_TREE, 20):
        monkeypatch.setattr(_boosting, "_MAX_SCORES_PER_TREE", n_scores)
        prediction = fit_learner(trees, data, Log(), rows[:1000], rows[1000:]).prediction
        losses.append(Log().value(prediction, y[1000:]).mean())
    assert losses[0] != losses[1]
    assert losses[0] < 1.03 * losses[1]


def test_a_wide_table_keeps_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(300, 50))
    train = TrainingSet.prepare(
        dataset(X, X[:, 7] ** 2 + X[:, 31]), objective_of(Squared(), 0), 0, 1
    )
    assert [stats.column for stats in _column_stats.column_stats(train, 2)] == [7, 31]


def test_bins_and_column_statistics_are_computed_once_for_a_split(monkeypatch):
    calls = Counter()
    for module, name in (("_boosting", "_choose_bin_edges"), ("_column_stats", "_category_stats")):
        original = getattr(import_module(f"starhull.fitting.learners.{module}"), name)
        monkeypatch.setattr(
            f"starhull.fitting.learners.{module}.{name}",
            lambda *args, name=name, original=original: calls.update([name]) or original(*args),
        )
    data = make("two", *table("two"))
    for train, validation in ((FIRST, LAST), (LAST, FIRST)):
        for learner in LEARNERS.values():
            fit_learner(learner, data, Log(), train, validation, last_stage=0)
    assert calls == {"_choose_bin_edges": 2, "_category_stats": 2}


@pytest.mark.parametrize("task", ["three", "squared"])
def test_the_manuals_new_learner(task):
    names = {**vars(_base), **vars(_combinators)}
    exec(EXAMPLES[2], names)
    data = make(task, *table(task))
    output = fit_learner(names["Constant"](), data, TASKS[task][1]).model.predict(data.matrix())
    expected = data.target.best_constant(objective_of(TASKS[task][1], TASKS[task][0]))
    np.testing.assert_allclose(output[0], expected, 1e-6)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_can_be_interrupted_before_its_first_stage(name):
    X = np.random.default_rng(0).normal(size=(80, 3))
    data = dataset(X, (X[:, 0] > 0).astype(int), n_classes=2)
    stages = LEARNERS[name].stages(data, data, objective_of(Log(), 2), 1)
    with interrupted_at(Deadline(-1)), pytest.raises(OutOfTime):
        next(stages)


def test_a_forest_that_cannot_finish_stops_after_its_first_trees(monkeypatch):
    seconds, fit = [0.0], ExtraTreesRegressor.fit

    def slow_fit(forest, *arguments):
        seconds[0] = float(forest.n_estimators)
        return fit(forest, *arguments)

    monkeypatch.setattr(ExtraTreesRegressor, "fit", slow_fit)
    use_clock(monkeypatch, lambda: seconds[0])
    X = np.random.default_rng(0).normal(size=(80, 3))
    forest = ExtraTrees(n_estimators=100, min_samples_leaf=1, max_features=1.0)
    stages = forest.stages(dataset(X, X[:, 0]), dataset(X, X[:, 0]), objective_of(Squared(), 0), 1)
    with interrupted_at(Deadline(50)), pytest.raises(OutOfTime):
        next(stages)
    assert seconds[0] < 15


def test_standardising_all_numbers_at_once_matches_a_basis_for_each():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=41), 1e300 * rng.random(41), np.full(41, 7.0)])
    X = np.column_stack([X, np.full(41, np.nan), np.append(np.arange(21.0), [np.nan] * 20)])
    columns, new = dataset(X, X[:, 0]).columns, np.vstack([X, 5 * X, -X])
    bases = [stats.linear_basis() for stats in _column_stats.stats_of(columns, np.arange(5))]
    expected = apply_part(_column_stats.encoder(bases), new)[:, [0, 1, 2, 3, 5, 4, 6]]
    output = Numbers.of(columns, np.arange(5)).blocks(columns)[0].matrix(new)
    expected[:, 3] = 0  # An empty column may give any constant.
    np.testing.assert_allclose(output, expected, atol=1e-9)


def test_screening_matches_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(200, 3)), rng.integers(4, size=200)])
    X[::7, 1:] = np.nan
    data = dataset(X, X[:, 0] + rng.normal(size=200), [0, 0, 0, 4])
    train = TrainingSet.prepare(data, objective_of(Squared(), 0), 0, 1)
    expected = []
    for position, column in enumerate(X.T):
        edges = np.sort(column)[[50, 100, 150]] if position < 3 else np.arange(4)
        groups = np.where(np.isnan(column), -1, np.searchsorted(edges, column))
        by_group = [train.y[groups == group] for group in np.unique(groups)]
        expected.append(sum(len(y) * y.mean() ** 2 - 1 for y in by_group))
    np.testing.assert_allclose(_column_stats._strengths(train), expected)


def test_the_linear_model_takes_fewer_rows_only_if_time_is_short():
    size = TableSize(10**6, 50, 20, (50,) * 5)
    assert Linear().within(np.inf, size) == Linear()
    assert 1 < Linear().within(2, size).first_stage_seconds(size) <= 2
