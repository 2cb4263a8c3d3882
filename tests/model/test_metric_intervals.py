"""The intervals of metrics cover their true values, with weights and with groups."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from starhull.losses import Log, PoissonDeviance, Quantile, Squared, Target
from starhull.model import ClassTask
from starhull.model.scoring._scores import loss_metric, score
from starhull.model.task._numbers import NumberTask

DESIGNS = ("plain", "weights", "groups")
_GROUP_SIZE = 5


def binary(rng, x, noise, offset=-0.5):
    """The model is a little too sure of itself."""
    y = rng.random(len(x)) < expit(offset + 1.5 * x + noise)
    return expit(offset + 1.6 * x), y.astype(int)


def three(rng, x, noise):
    scores = np.outer(x, [-1, 0, 1]) + np.array([0, 0.5, 0])
    y = (scores + np.outer(noise, [0, 0, 1]) + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return softmax(scores, axis=1), y


def amounts(rng, x, noise):
    return 12 + x, np.abs(12 + x + noise)


COSTS = {"positive_index": 1, "metrics_class": 1, "threshold": 0.25, "costs": (1.0, 3.0)}
BINARY = ClassTask(loss=Log(), classes=[0, 1], **COSTS)
WORLDS = {
    "binary": (BINARY, binary),
    "rare": (BINARY, lambda *draws: binary(*draws, offset=-4)),
    "three": (ClassTask(loss=Log(), classes=[0, 1, 2]), three),
    "normal": (NumberTask(loss=Squared()), amounts),
    "quantile": (NumberTask(loss=Quantile(0.5)), amounts),
    "counts": (
        NumberTask(loss=PoissonDeviance()),
        lambda rng, x, noise: (np.exp(x / 2), 1.0 * rng.poisson(np.exp(x / 2 + noise / 4))),
    ),
    "long tail": (
        NumberTask(loss=Squared()),
        lambda rng, x, noise: (np.exp(x / 2), np.exp(x / 2 + noise / 2)),
    ),
}


def draw(world, design, n_rows, rng):
    """Rows of a group share most of their signal and of their noise."""
    task, outcomes = WORLDS[world]
    groups = np.arange(n_rows) // _GROUP_SIZE if design == "groups" else None
    x, noise = rng.normal(size=(2, n_rows))
    if groups is not None:
        x, noise = 0.6 * np.array([x, noise]) + 0.8 * rng.normal(size=(2, n_rows))[:, groups]
    prediction, y = outcomes(rng, x, noise)
    weights = rng.choice([1.0, 1.0, 2.0, 8.0], n_rows) * (1 + (x > 0))
    classes = task.classes and np.array(task.classes)
    return prediction, Target(y, classes, weights if design == "weights" else None, groups)


def all_metrics(task, prediction, target):
    loss = {"loss": loss_metric(task, prediction, target)}
    return loss | task.reported_metrics(target) | task.segment_metrics()


def coverages(world, design, n_rows, n_runs, n_for_truth=100_000, ignores_design=False):
    rng = np.random.default_rng(0)
    population = draw(world, design, n_for_truth, rng)
    metrics = all_metrics(WORLDS[world][0], *population)
    truth, is_covered = score(metrics, *population, None), defaultdict(list)
    for _ in range(n_runs):
        prediction, target = draw(world, design, n_rows, rng)
        target = replace(target, groups=None) if ignores_design else target
        for name, (_, interval) in score(metrics, prediction, target, 0.95).items():
            if interval is not None:
                is_covered[name].append(interval[0] <= truth[name].value <= interval[1])
    return {name: np.mean(hits) for name, hits in is_covered.items()}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("world", ["binary", "three", "normal"])
def test_each_interval_covers_its_metric(world, design):
    shares = coverages(world, design, n_rows=400, n_runs=150)
    assert min(shares.values()) >= 0.89, shares  # Three standard errors under 0.95.
    assert 0.93 <= np.median(list(shares.values())) <= 0.985, shares


def test_the_groups_are_needed():
    assert coverages("normal", "groups", 400, 100, ignores_design=True)["bias"] < 0.8


@pytest.mark.parametrize("world", WORLDS)
def test_an_influence_is_the_derivative_by_a_weight(world):
    rng = np.random.default_rng(0)
    prediction, target = draw(world, "weights", 300, rng)
    step = 1e-6 * rng.normal(size=300)
    for name, metric in all_metrics(WORLDS[world][0], prediction, target).items():
        before, after = (
            metric.estimate(prediction, replace(target, sample_weight=target.weights * (1 + s)))
            for s in (-step, step)
        )
        change = (after.value - before.value) / 2
        assert change == pytest.approx(before.influence @ step, rel=1e-3, abs=1e-13), name


def test_a_rate_with_no_error_has_the_interval_of_clopper_and_pearson():
    target = Target(np.zeros(12, int), np.arange(2))
    rates = score(BINARY.segment_metrics(), np.full(12, 0.1), target, 0.95)
    assert rates["false_positive_rate"] == (0, pytest.approx((0, 1 - 0.025 ** (1 / 12))))
    assert rates["false_negative_rate"] == (None, None)
