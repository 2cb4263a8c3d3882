"""Trains restarts of a network side by side, and keeps a few checkpoints of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from starhull.optimize import Optimizer, update
from starhull.solvers._network import Architecture, Passes
from starhull.solvers._network_objective import Objective

MAX_CHECKPOINTS = 10  # Of each restart.
_MAX_STEPS_PER_ROUND = 200  # A round ends in a checkpoint: it is an epoch, or this many steps.
_AVERAGING = 4  # Step t counts in the average about as t^3 (Shamir and Zhang, 2013).
_DIVERGED = 5.0  # A round's training loss, in units of the constant's.
# Progress is a fall in held-out loss of these shares of the best loss and of the constant's.
_PROGRESS_OF_BEST, _PROGRESS_OF_CONSTANT = 2e-3, 1e-4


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
    """Averaged `parameters` after `step` steps, with their held-out `outputs` and `risk`."""

    step: int
    risk: float
    parameters: np.ndarray
    outputs: np.ndarray


class Training(NamedTuple):
    """Each restart's checkpoints, and why training ended."""

    trails: list[list[Checkpoint]]
    n_epochs: int
    n_diverged: int
    was_improving: bool


def train(
    architecture: Architecture,
    X: np.ndarray,
    objective: Objective,
    split: tuple[np.ndarray, np.ndarray],
    schedule: Schedule,
    rng: np.random.Generator,
) -> Training:
    """Descend on the rows `split[0]` until no restart improves on the rows `split[1]`.

    `X` is float32 and ends in a column of ones. The restarts share their batches.
    """
    rows, held_out = split
    descent = Descent(architecture, X, objective, len(rows), schedule, rng)
    judge, X_held_out = Passes(architecture, descent.average, len(held_out)), X[held_out]
    steps_per_epoch = len(rows) // schedule.batch_size
    batches = draw_batches(rows, schedule, rng.permutation)
    trails: list[list[Checkpoint]] = [[] for _ in range(schedule.n_restarts)]
    is_sound = np.ones(schedule.n_restarts, dtype=bool)
    least_gain = _PROGRESS_OF_CONSTANT * objective.constant_losses[held_out].mean()
    history: list[float] = []
    is_improving = True
    while is_improving and (
        turn := list(islice(batches, min(steps_per_epoch, _MAX_STEPS_PER_ROUND)))
    ):
        is_sound &= descent.take(turn)
        outputs = judge.forward(X_held_out)
        risks = objective.losses(outputs, held_out).mean(axis=1)
        is_sound &= np.isfinite(risks)
        if not is_sound.any():
            break
        for index in np.flatnonzero(is_sound):
            saved = descent.average[index].copy(), outputs[index].copy()
            remember(trails[index], Checkpoint(descent.count, risks[index], *saved))
        history.append(risks[is_sound].min())
        earlier = min(history[: -schedule.patience], default=np.inf)
        is_improving = min(history) < earlier * (1 - _PROGRESS_OF_BEST) - least_gain
    n_epochs = -(-descent.count // steps_per_epoch)
    return Training(trails, n_epochs, int((~is_sound).sum()), is_improving and any(is_sound))


def remember(trail: list[Checkpoint], checkpoint: Checkpoint) -> None:
    """Append. A full trail loses its most crowded checkpoint, but never its best or its ends."""
    trail.append(checkpoint)
    if len(trail) > MAX_CHECKPOINTS:
        best = min(range(len(trail)), key=lambda index: trail[index].risk)
        inner = (index for index in range(1, len(trail) - 1) if index != best)
        del trail[min(inner, key=lambda index: trail[index + 1].step - trail[index - 1].step)]


def draw_batches(
    rows: np.ndarray, schedule: Schedule, shuffle: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """Whole batches only: the rows left over are different in each epoch."""
    n_used = len(rows) - len(rows) % schedule.batch_size
    for _ in range(schedule.max_epochs):
        yield from shuffle(rows)[:n_used].reshape(-1, schedule.batch_size)


class Descent:
    """Every restart's parameters, their running average, and the optimiser's memory."""

    def __init__(
        self,
        architecture: Architecture,
        X: np.ndarray,
        objective: Objective,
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
        return self._objective.losses(outputs, rows).mean(axis=1) <= _DIVERGED * constant_risk

    def step(self, rows: np.ndarray) -> np.ndarray:
        """Take a step on one batch, and return its outputs from before the step."""
        X, parameters, schedule = self._X.take(rows, axis=0), self._parameters, self._schedule
        outputs = self._passes.forward(X)
        gradient = self._passes.backward(X, self._objective.slopes(outputs, rows))
        gradient += self._ridge * parameters
        first_layer = slice(self._lasso.shape[1])
        gradient[:, first_layer] += np.copysign(self._lasso, parameters[:, first_layer])
        self.count += 1
        flat = parameters.ravel(), gradient.ravel()
        update(schedule.optimizer, *flat, self._memory, schedule.step, self.count)
        self.average += (parameters - self.average) * (_AVERAGING / (self.count + _AVERAGING - 1))
        return outputs


def _penalties(
    architecture: Architecture, schedule: Schedule, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each weight's ridge penalty, and the first layer's lasso, which drops useless columns.

    They span a factor of 20 over the restarts, so the star tunes them and has unlike partners.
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
