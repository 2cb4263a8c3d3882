"""Trains restarts of a network side by side. The caller decides when to stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from starhull.graph import Part, chain, relu_network
from starhull.solvers._network import Architecture, NetworkObjective, Passes
from starhull.solvers.gradient._optimizers import apply_update, resolve_optimizer

_AVERAGING = 4  # Step t counts in the average about as t^3 (Shamir and Zhang, 2013).
_ROWS_PER_BLOCK = 2000  # Predicting holds the activations of this many rows at a time.
# The weights of dead units decay to subnormal numbers, whose arithmetic is very slow. So this
# often, weights and moments under these sizes are set to 0.
_STEPS_PER_FLUSH = 16
_MIN_WEIGHT = 1e-10
_MIN_MOMENT = 1e-30
# Muon's polynomial, which pushes singular values in (0, 1] towards 1, and how often it is applied.
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_N_ITERATIONS = 4
_STEPS_TO_HALVE = 2000  # Its steps do not shrink with the gradient, so its rate has to fall.


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The `optimizer` is "muon", or one that `minimize` takes."""

    hidden: tuple[int, ...]
    optimizer: str
    learning_rate: float
    batch_size: int
    n_restarts: int
    penalty: float


class NetworkTrainer:
    """Trains on the `rows` of `X`, which is float32 and ends in a column of ones.

    The restarts share their batches. `average` has a row of parameters for each restart, averaged
    over its recent steps.
    """

    def __init__(
        self,
        X: np.ndarray,
        rows: np.ndarray,
        objective: NetworkObjective,
        settings: NetworkSettings,
        rng: np.random.Generator,
    ) -> None:
        self._X, self.objective, self.settings = X, objective, settings
        self._architecture = Architecture([X.shape[1] - 1, *settings.hidden, len(objective.offset)])
        self._parameters = self._architecture.initial(settings.n_restarts, rng)
        self._is_muon = settings.optimizer == "muon"
        self._optimizer = resolve_optimizer("momentum" if self._is_muon else settings.optimizer)
        self._memory = self._optimizer.memory(self._parameters.ravel())
        self._ridge, self._lasso = _penalties(self._architecture, settings, len(rows))
        batch_size = min(settings.batch_size, len(rows))
        self._passes = Passes(self._architecture, self._parameters, batch_size)
        self._batches = _draw_batches(rows, batch_size, rng)
        self.steps_per_epoch = len(rows) // batch_size
        self.average, self.n_steps = self._parameters.copy(), 0
        self._average_passes = cache(partial(Passes, self._architecture, self.average))

    def step(self) -> tuple[np.ndarray, np.ndarray]:
        """Take a step on the next batch. Return its rows, and its outputs from before the step."""
        rows, parameters, rate = next(self._batches), self._parameters, self.settings.learning_rate
        X = self._X.take(rows, axis=0)
        outputs = self._passes.forward(X)
        gradient = self._passes.backward(X, self.objective.gradients(outputs, rows))
        gradient += self._ridge * parameters
        first_layer = slice(self._lasso.shape[1])
        gradient[:, first_layer] += np.copysign(self._lasso, parameters[:, first_layer])
        self.n_steps += 1
        if self._is_muon:
            self._take_muon_step(gradient)
        else:
            flat = parameters.ravel(), gradient.ravel()
            apply_update(self._optimizer, *flat, self._memory, rate, self.n_steps)
        self.average += (parameters - self.average) * (_AVERAGING / (self.n_steps + _AVERAGING - 1))
        if self.n_steps % _STEPS_PER_FLUSH == 0:
            for values in (parameters, self.average):
                values *= np.abs(values) > _MIN_WEIGHT
            self._memory *= np.abs(self._memory) > _MIN_MOMENT
        return rows, outputs

    def _take_muon_step(self, gradient: np.ndarray) -> None:
        """Moves each layer equally far in every direction of its momentum (Jordan et al., 2024).

        Fine detail has weak gradients, and is learnt far sooner in this way than by Adam.
        """
        momentum, decay = self._memory.reshape(gradient.shape), self._optimizer.decay
        momentum *= decay
        momentum += gradient
        layers, directions = map(
            self._architecture.layers, (self._parameters, gradient + decay * momentum)
        )
        rate = self.settings.learning_rate / (1 + self.n_steps / _STEPS_TO_HALVE)
        for layer, direction in zip(layers, directions, strict=True):
            layer -= rate * max(layer.shape[1:]) ** 0.5 * orthogonal(direction)

    def outputs(self, X: np.ndarray) -> np.ndarray:
        """Of the averaged networks, in the shape (restart, score, row)."""
        blocks = np.array_split(X, 1 + len(X) // _ROWS_PER_BLOCK)
        outputs = [self._average_passes(len(block)).forward(block) for block in blocks]
        return np.concatenate(outputs, axis=2)

    def graph(self, parameters: np.ndarray) -> Part:
        """One network, from the inputs without their column of ones to predictions."""
        return chain(relu_network(self._architecture.layers(parameters)), self.objective.head)


def orthogonal(matrices: np.ndarray) -> np.ndarray:
    """Each of a stack of matrices, with all but its smallest singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonal(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    norms = np.sqrt(np.einsum("ijk,ijk->i", matrices, matrices))
    matrices = matrices / (norms[:, None, None] + _MIN_WEIGHT)
    diagonal = linear * np.eye(matrices.shape[1], dtype=matrices.dtype)
    for _ in range(_N_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = (diagonal + cubic * gram + quintic * (gram @ gram)) @ matrices
    return matrices


def _draw_batches(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Whole batches only: the rows left over are different in each epoch."""
    while True:
        yield from rng.permutation(rows)[: len(rows) - len(rows) % size].reshape(-1, size)


def _penalties(
    architecture: Architecture, settings: NetworkSettings, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each weight's ridge penalty, and the first layer's lasso, which drops useless columns.

    They span a factor of 20 over the restarts, so the star tunes them and gets diverse partners.
    """
    spread = np.linspace(-0.5, 0.5, settings.n_restarts) if settings.n_restarts > 1 else np.zeros(1)
    strengths = settings.penalty * 20.0 ** spread[:, None]
    is_weight = np.ones(architecture.size)
    layers = architecture.layers(is_weight)
    for layer in layers:
        layer[:, -1] = 0
    ridge = 0.6 / n_rows * strengths * is_weight
    lasso = 0.045 / np.sqrt(n_rows) * strengths * layers[0].ravel()
    return ridge.astype(np.float32), lasso.astype(np.float32)
