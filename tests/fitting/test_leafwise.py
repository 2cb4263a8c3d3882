import numpy as np
import pytest

from starhull.fitting.learners import _leafwise
from starhull.fitting.learners._base import TableSize
from starhull.fitting.learners._leafwise import LeafwiseBoosting
from starhull.losses import Absolute, Huber, Log, PoissonDeviance, Power, Squared, objective_of
from tests.tabular import dataset, fit_learner

TREES = LeafwiseBoosting(num_leaves=8, learning_rate=0.2, max_iter=60, l2_regularization=5)
TRAIN, TEST = np.arange(1500), np.arange(1500, 2000)
TASKS = [(Squared(), 0), (PoissonDeviance(), 0), (Log(), 2), (Log(), 3)]


def table(n_classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(2000, 2)), rng.integers(40, size=2000)])
    y = rng.poisson(np.exp(1.5 + 0.5 * np.tanh(X[:, 0] * X[:, 1]) + (X[:, 2] % 3 == 0)))
    X[rng.random(X.shape) < 0.05] = np.nan
    y = np.digitize(y, [7, 12][: n_classes - 1]) if n_classes else 1.0 * y
    return dataset(X, y, [0, 0, 40], n_classes, sample_weight=rng.uniform(0.5, 2, 2000))


def validation_loss(data, loss):
    prediction = fit_learner(TREES, data, loss, TRAIN, TEST).prediction
    return loss.value(prediction, data.target.y[TEST]).mean()


@pytest.mark.parametrize(
    ("loss", "n_classes"), [*TASKS, (Absolute(), 0), (Huber(), 0), (Power(3), 0)]
)
def test_every_objective_is_learnt_and_the_graph_is_lightgbms_model(loss, n_classes):
    data = table(n_classes)
    fit = fit_learner(TREES, data, loss, TRAIN, TEST)
    assert min(np.abs(fit.prediction - stage).max() for stage in fit.stage_predictions) < 1e-9
    target = data.target.take(TEST)
    constant = target.repeat(target.best_constant(objective_of(loss, n_classes)))
    assert (
        loss.value(fit.prediction, target.y).mean() < 0.75 * loss.value(constant, target.y).mean()
    )


@pytest.mark.parametrize(("loss", "n_classes"), TASKS[:3])
def test_its_own_gradients_do_what_ours_do(loss, n_classes, monkeypatch):
    native = validation_loss(table(n_classes), loss)
    monkeypatch.setattr(_leafwise, "_native_objective", lambda *_: None)
    assert validation_loss(table(n_classes), loss) == pytest.approx(native, rel=0.04)


@pytest.mark.parametrize(("loss", "n_classes"), TASKS[2:])
def test_a_long_table_goes_in_by_batches(loss, n_classes, monkeypatch):
    whole = validation_loss(table(n_classes), loss)
    monkeypatch.setattr(_leafwise, "_CELLS_AT_ONCE", 300)
    assert validation_loss(table(n_classes), loss) == pytest.approx(whole, rel=0.04)


def test_threads_do_not_change_the_trees():
    predictions = []
    for n_threads in (1, 3):
        data, objective = table(0), objective_of(Squared(), 0)
        *_, last = TREES.stages(data.take(TRAIN), data.take(TEST), objective, n_threads)
        predictions.append(last.prediction)
    np.testing.assert_array_equal(*predictions)


def test_a_short_time_raises_the_learning_rate_before_it_drops_rows():
    learner, size = LeafwiseBoosting(num_leaves=255, learning_rate=0.05), TableSize(10**6, 20, 1)
    ample, short, tiny = (learner.within(seconds, size) for seconds in (1e4, 15, 1))
    assert ample == learner
    assert (short.learning_rate > 0.05, short.max_rows) == (True, None)
    assert tiny.max_rows < 10**6 / 3
