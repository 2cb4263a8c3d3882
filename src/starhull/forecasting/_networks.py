"""Candidates that map a window to all its steps at once: a linear model, and networks."""

from dataclasses import dataclass

import numpy as np

from starhull._runtime import Deadline, raise_if_late
from starhull.forecasting._job import Job
from starhull.forecasting._windows import Examples, Windows, draw_examples
from starhull.losses import Loss
from starhull.solvers import NetworkSettings, NetworkTrainer

_MAX_WINDOWS = 150_000
_MAX_CELLS = 15_000_000  # Of the windows and their steps.
_CELLS_PER_SECOND = 3_000_000  # Under a time limit. That leaves most of it for training.
_MAX_PAST_LAGS = 200  # Of all the other columns together.
_RIDGE_ROWS = 3.0  # The linear model's penalty, for each of its inputs.
_N_REWEIGHTINGS = 3
_VALUES_PER_STEP = 100  # Networks soon overfit, so their steps grow only with the table.
_STEPS = (200, 3_500)
_MAX_WORK = 2e8  # Steps times weights.
_SHARE_TO_TRAIN = 0.7  # Of the time that is left.
_SOFT_LIMIT = 3.0  # Inputs grow only logarithmically beyond this.
_SETTINGS = NetworkSettings(
    hidden=(128, 128),
    optimizer="adam",
    learning_rate=0.003,
    batch_size=256,
    n_restarts=1,
    penalty=1.0,
)


def _draw(job: Job, rng: np.random.Generator, is_long: bool = True) -> Examples:
    n_cells = min(_MAX_CELLS, _CELLS_PER_SECOND * job.deadline.seconds_left)
    return draw_examples(job, _MAX_WINDOWS, n_cells, rng, is_long)


def linear(job: Job) -> np.ndarray:
    """Unlike the networks, it reads the past of the other columns too."""
    examples = _draw(job, np.random.default_rng(job.seed))
    numbers = [column.values for column in job.history.panel.past if column.n_categories <= 2]
    lags = 1 + np.arange(min(examples.windows.length, _MAX_PAST_LAGS // max(1, len(numbers))))

    def inputs(windows: Windows) -> np.ndarray:
        others = (_standardised(windows.of_column(values, lags)) for values in numbers)
        return np.hstack([windows.signed, *others])

    weights = _fit_linear(inputs(examples.windows), examples, job.power == 1)
    windows = examples.windows.at(job.origins)
    return windows.to_values(inputs(windows) @ weights)


def _standardised(lags: np.ndarray) -> np.ndarray:
    """Each row less its mean, over its mean deviation. A blank becomes 0."""
    counts = (~np.isnan(lags)).sum(axis=1, keepdims=True).clip(1)
    deviations = np.nan_to_num(lags - np.nansum(lags, axis=1, keepdims=True) / counts)
    sizes = np.abs(deviations).sum(axis=1, keepdims=True) / counts
    return (deviations / np.where(sizes > 0, sizes, 1)).astype(np.float32)


def _fit_linear(X: np.ndarray, examples: Examples, is_robust: bool) -> np.ndarray:
    """Ridge weights from `X` to every step at once. Reweighting approaches the absolute error.

    All steps share one solve, so an unknown change is filled with its own fit, as in EM.
    """
    is_known, changes = examples.weights > 0, examples.changes
    shares = examples.weights.mean(axis=1)
    weights = shares * (is_known.sum(axis=1) >= np.median(is_known.sum(axis=1)))
    for _ in range(_N_REWEIGHTINGS + 1):
        weighted = X.T * (weights / weights.mean())
        gram = (weighted @ X).astype(float)
        gram += np.eye(len(gram)) * (_RIDGE_ROWS * len(gram) + 1e-6 * gram.diagonal().max())
        coefficients = np.linalg.solve(gram, weighted @ changes).astype(np.float32)
        fitted = X @ coefficients
        changes = np.where(is_known, examples.changes, fitted)
        errors = np.abs(changes - fitted).sum(axis=1) / is_known.sum(axis=1).clip(1)
        weights = shares / (errors + 0.1 * errors.mean() + 1e-6) if is_robust else shares
        weights = weights.astype(np.float32)
    return coefficients


@dataclass(frozen=True, kw_only=True)
class Network:
    """One that `is_symmetric` also learns from every series turned upside down.

    That doubles its data, and keeps it from taking one boom that all the series shared for a law.
    """

    is_long: bool
    is_symmetric: bool

    def __call__(self, job: Job) -> np.ndarray:
        rng = np.random.default_rng([job.seed, self.is_long, self.is_symmetric])
        examples = _draw(job, rng, self.is_long)
        signs = (1, -1) if self.is_symmetric and job.quantile in (None, 0.5) else (1,)
        X = np.vstack([self._inputs(examples.windows, sign) for sign in signs])
        changes = np.vstack([sign * examples.changes for sign in signs])
        objective = _Steps(
            job.objective.score_loss, changes, np.vstack([examples.weights] * len(signs))
        )
        windows = examples.windows.at(job.origins)
        del examples
        trainer = NetworkTrainer(X, np.arange(len(X)), objective, _SETTINGS, rng)
        n_values = (job.training_ends - job.history.panel.starts).clip(0).sum()
        n_steps = np.clip(
            min(n_values / _VALUES_PER_STEP, _MAX_WORK / trainer.average.size), *_STEPS
        )
        training = Deadline(_SHARE_TO_TRAIN * job.deadline.seconds_left)
        while trainer.n_steps < n_steps and training.seconds_left > 0:
            raise_if_late()
            trainer.step()
        outputs = [sign * trainer.outputs(self._inputs(windows, sign))[0].T for sign in signs]
        return windows.to_values(np.mean(outputs, axis=0))

    def _inputs(self, windows: Windows, sign: int) -> np.ndarray:
        history, signed = (
            windows.history,
            np.hstack([windows.lags[:, : -windows.season], windows.signed]),
        )
        columns = [sign * _SOFT_LIMIT * np.arcsinh(signed / _SOFT_LIMIT), windows.unsigned]
        # Only one of the networks sees the calendar, which also lets it learn single dates by heart.
        if self.is_long and not self.is_symmetric:
            for phase in history.phases(history.steps(*windows.origins)):
                angles = 2 * np.pi * phase[:, None] * np.arange(1, 3)
                columns += [np.sin(angles), np.cos(angles)]
        return np.hstack([*columns, np.ones((len(signed), 1))], dtype=np.float32)


class _Steps:
    """The objective of a network with an output for each step, some of which are unknown."""

    def __init__(self, loss: Loss, changes: np.ndarray, weights: np.ndarray) -> None:
        self._loss, self._changes, self._weights = loss, changes, weights
        self.offset = np.zeros(changes.shape[1])
        typical = np.mean(np.abs(loss.gradient(0.0, changes)) * weights)
        self._factor = 1 / float((typical or 1) * np.sqrt(changes.shape[1]))

    def gradients(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        gradients = self._loss.gradient(outputs, self._changes[rows].T) * self._weights[rows].T
        return (gradients * (self._factor / len(rows))).astype(np.float32, order="C")
