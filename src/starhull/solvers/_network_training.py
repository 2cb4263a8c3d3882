"""Trains restarts of a network side by side, and keeps a few checkpoints of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from starhull.solvers._network import Architecture, NetworkObjective, Passes
from starhull.solvers.gradient._optimizers import Optimizer, apply_update

MAX_CHECKPOINTS = 10  # Of each restart.
_MAX_STEPS_PER_CHECKPOINT = 200  # Otherwise there is one checkpoint per epoch.
_STEPS_PER_FLUSH, _MIN_WEIGHT, _MIN_MOMENT = 16, 1e-10, 1e-30
_AVERAGING = 4  # Step t counts in the average about as t^3 (Shamir and Zhang, 2013).
_MAX_RELATIVE_LOSS = 5.0  # A training loss over this multiple of the constant's has diverged.
# To count as progress, the validation loss must fall by the sum of these fractions of the best loss
# so far and of the constant's loss.
_TOL_OF_BEST, _TOL_OF_CONSTANT = 2e-3, 1e-4


@dataclass(frozen=True, kw_only=True)
class Schedule:
    optimizer: Optimizer
    step: float
    batch_size: int
    n_restarts: int
    penalty: float
    patience: int
    max_epochs: int


class Checkpoint(NamedTuple):
    """Averaged `parameters` after `step` steps, with their validation `outputs` and `risk`."""

    step: int
    risk: float
    parameters: np.ndarray
    outputs: np.ndarray


class Training(NamedTuple):
    """Each restart's checkpoints, and why training ended."""

    checkpoints: list[list[Checkpoint]]
    n_epochs: int
    n_diverged: int
    was_improving: bool


def train(
    architecture: Architecture,
    X: np.ndarray,
    objective: NetworkObjective,
    split: tuple[np.ndarray, np.ndarray],
    schedule: Schedule,
    rng: np.random.Generator,
) -> Training:
    """Train on the rows `split[0]` until no restart improves on the rows `split[1]`.

    `X` is float32 and ends in a column of ones. The restarts share their batches.
    """
    rows, validation = split
    trainer = NetworkTrainer(architecture, X, objective, len(rows), schedule, rng)
    validator, X_validation = Passes(architecture, trainer.average, len(validation)), X[validation]
    steps_per_epoch = len(rows) // schedule.batch_size
    batches = draw_batches(rows, schedule, rng.permutation)
    checkpoints: list[list[Checkpoint]] = [[] for _ in range(schedule.n_restarts)]
    is_stable = np.ones(schedule.n_restarts, dtype=bool)
    min_gain = _TOL_OF_CONSTANT * objective.constant_losses[validation].mean()
    history: list[float] = []
    is_improving = True
    while is_improving and (
        interval := list(islice(batches, min(steps_per_epoch, _MAX_STEPS_PER_CHECKPOINT)))
    ):
        is_stable &= trainer.take(interval)
        outputs = validator.forward(X_validation)
        risks = objective.losses(outputs, validation).mean(axis=1)
        is_stable &= np.isfinite(risks)
        if not is_stable.any():
            break
        for index in np.flatnonzero(is_stable):
            saved = trainer.average[index].copy(), outputs[index].copy()
            add_checkpoint(checkpoints[index], Checkpoint(trainer.count, risks[index], *saved))
        history.append(risks[is_stable].min())
        earlier = min(history[: -schedule.patience], default=np.inf)
        is_improving = min(history) < earlier * (1 - _TOL_OF_BEST) - min_gain
    n_epochs = -(-trainer.count // steps_per_epoch)
    return Training(checkpoints, n_epochs, int((~is_stable).sum()), is_improving and any(is_stable))


def add_checkpoint(kept: list[Checkpoint], checkpoint: Checkpoint) -> None:
    """Append. If the list is full, drop the most crowded one, never the best, first or last."""
    kept.append(checkpoint)
    if len(kept) > MAX_CHECKPOINTS:
        best = min(range(len(kept)), key=lambda index: kept[index].risk)
        inner = (index for index in range(1, len(kept) - 1) if index != best)
        del kept[min(inner, key=lambda index: kept[index + 1].step - kept[index - 1].step)]


def draw_batches(
    rows: np.ndarray, schedule: Schedule, shuffle: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """Whole batches only: the rows left over are different in each epoch."""
    n_used = len(rows) - len(rows) % schedule.batch_size
    for _ in range(schedule.max_epochs):
        yield from shuffle(rows)[:n_used].reshape(-1, schedule.batch_size)


class NetworkTrainer:
    """Every restart's parameters, their running average, and the optimiser's memory."""

    def __init__(
        self,
        architecture: Architecture,
        X: np.ndarray,
        objective: NetworkObjective,
        n_rows: int,
        schedule: Schedule,
        rng: np.random.Generator,
    ) -> None:
        self._X, self._objective, self._schedule = X, objective, schedule
        self._parameters = architecture.initial(schedule.n_restarts, rng)
        self._passes = Passes(architecture, self._parameters, schedule.batch_size)
        self._memory = schedule.optimizer.memory(self._parameters.ravel())
        self._ridge, self._lasso = _penalties(architecture, schedule, n_rows)
        self._constant_risk = objective.constant_losses.mean()
        self.average, self.count = self._parameters.copy(), 0

    def take(self, batches: list[np.ndarray]) -> np.ndarray:
        """Take a step on each batch, and say which restarts kept their training loss in bounds."""
        outputs = np.concatenate([self.step(rows) for rows in batches], axis=2)
        rows = np.concatenate(batches)
        constant_risk = max(self._constant_risk, self._objective.constant_losses[rows].mean())
        risks = self._objective.losses(outputs, rows).mean(axis=1)
        return risks <= _MAX_RELATIVE_LOSS * constant_risk

    def step(self, rows: np.ndarray) -> np.ndarray:
        """Take a step on one batch, and return its outputs from before the step."""
        X, parameters, schedule = self._X.take(rows, axis=0), self._parameters, self._schedule
        outputs = self._passes.forward(X)
        gradient = self._passes.backward(X, self._objective.gradients(outputs, rows))
        gradient += self._ridge * parameters
        first_layer = slice(self._lasso.shape[1])
        gradient[:, first_layer] += np.copysign(self._lasso, parameters[:, first_layer])
        self.count += 1
        flat = parameters.ravel(), gradient.ravel()
        apply_update(schedule.optimizer, *flat, self._memory, schedule.step, self.count)
        self.average += (parameters - self.average) * (_AVERAGING / (self.count + _AVERAGING - 1))
        if self.count % _STEPS_PER_FLUSH == 0:
            self._flush_to_zero()
        return outputs

    def _flush_to_zero(self) -> None:
        """The weights of dead units decay to subnormal numbers, whose arithmetic is very slow."""
        for values in (self._parameters, self.average):
            values *= np.abs(values) > _MIN_WEIGHT
        self._memory *= np.abs(self._memory) > _MIN_MOMENT


def _penalties(
    architecture: Architecture, schedule: Schedule, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each weight's ridge penalty, and the first layer's lasso, which drops useless columns.

    They span a factor of 20 over the restarts, so the star tunes them and gets diverse partners.
    """
    spread = np.linspace(-0.5, 0.5, schedule.n_restarts) if schedule.n_restarts > 1 else np.zeros(1)
    strengths = schedule.penalty * 20.0 ** spread[:, None]
    is_weight = np.ones(architecture.size)
    layers = architecture.layers(is_weight)
    for layer in layers:
        layer[:, -1] = 0
    ridge = 0.6 / n_rows * strengths * is_weight
    lasso = 0.045 / np.sqrt(n_rows) * strengths * layers[0].ravel()
    return ridge.astype(np.float32), lasso.astype(np.float32)
