import numpy as np
import pytest

from starhull import losses
from starhull.estimators._neural_training import MAX_CHECKPOINTS, Checkpoint, add_checkpoint
from starhull.graph import chain
from starhull.solvers._network import Architecture, NetworkObjective, Passes
from starhull.solvers._network_training import orthogonal


def with_ones(rows):
    return np.column_stack([rows, np.ones(len(rows))])


@pytest.mark.parametrize("hidden", [(), (5,), (4, 1, 3), (6, 5)])
@pytest.mark.parametrize(
    ("loss", "n_scores", "n_values"),
    [
        (losses.Squared(), 1, 9),
        (losses.Huber(2.0), 1, 9),
        (losses.Quantile(0.8), 1, 9),
        (losses.Poisson(), 1, 9),
        (losses.Logistic(), 1, 2),
        (losses.Softmax(), 3, 3),
    ],
)
def test_backpropagation_matches_finite_differences(hidden, loss, n_scores, n_values):
    rng = np.random.default_rng(0)
    X, y = with_ones(rng.normal(size=(20, 3))), rng.integers(0, n_values, 20)
    objective = NetworkObjective(loss, y, rng.random(20), chain(), rng.normal(size=n_scores), 1.7)
    architecture, rows = Architecture([3, *hidden, n_scores]), np.arange(3, 15)
    parameters = rng.normal(0, 0.5, (2, architecture.size))
    passes = Passes(architecture, parameters, len(rows))
    gradient = passes.backward(X[rows], objective.gradients(passes.forward(X[rows]), rows))

    def risks(index, shift):
        moved = parameters + shift * (np.arange(architecture.size) == index)
        outputs = Passes(architecture, moved, len(rows)).forward(X[rows])
        return objective.losses(outputs, rows).mean(axis=1)

    numeric = [(risks(j, 1e-6) - risks(j, -1e-6)) / 2e-6 for j in range(architecture.size)]
    assert abs(gradient).max() > 0.01
    np.testing.assert_allclose(gradient, np.transpose(numeric), rtol=1e-5, atol=1e-7)


def test_the_forward_pass_matches_one_network_at_a_time():
    rng = np.random.default_rng(0)
    architecture, X = Architecture([3, 5, 4, 2]), rng.normal(size=(7, 3))
    parameters = rng.normal(size=(3, architecture.size))
    outputs = Passes(architecture, parameters, len(X)).forward(with_ones(X))
    for network, output in zip(parameters, outputs, strict=True):
        signal = X
        for layer in architecture.layers(network):
            scores = signal @ layer[:, :-1].T + layer[:, -1]
            signal = scores.clip(0)
        np.testing.assert_allclose(output.T, scores)


def test_initial_signals_keep_their_size_with_depth():
    rng = np.random.default_rng(0)
    X = with_ones(rng.normal(size=(100, 20))).astype(np.float32)

    def size(depth):
        architecture = Architecture([20, *[64] * depth, 8])
        return Passes(architecture, architecture.initial(20, rng), len(X)).forward(X).std()

    assert 0.6 < size(10) / size(1) < 1.6


def test_checkpoints_stay_few_and_spread_out_and_include_the_best():
    points = []
    for step in range(1, 501):
        add_checkpoint(points, Checkpoint(step, abs(step - 137), None, None))
    steps = [checkpoint.step for checkpoint in points]
    assert len(steps) == MAX_CHECKPOINTS
    assert {1, 137, 500} <= set(steps)
    assert np.diff(steps).max() < 125


@pytest.mark.parametrize("shape", [(2, 8, 30), (2, 30, 8), (1, 1, 5)])
def test_muons_direction_has_the_gradients_singular_vectors_and_values_near_one(shape):
    matrices = 1e-3 * np.random.default_rng(0).normal(size=shape)
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    middle = left.mT @ orthogonal(matrices) @ right.mT
    values = np.diagonal(middle, axis1=1, axis2=2)
    np.testing.assert_allclose(middle, values[:, None] * np.eye(values.shape[1]), atol=1e-9)
    np.testing.assert_allclose(values, 1, atol=0.35)
