"""Candidates that map a window to all its steps at once: a linear model, and networks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from starhull._runtime import Deadline, Pool, raise_if_late
from starhull.forecasting._job import Job, TooLittleHistory
from starhull.forecasting._windows import Examples, Windows, draw_examples
from starhull.graph import apply_part, identity
from starhull.losses import Loss
from starhull.solvers import NetworkObjective, NetworkSettings, NetworkTrainer

_MAX_WINDOWS = 150_000
_MAX_LINEAR_WINDOWS = 30_000
_MAX_CELLS = 15_000_000  # Of the windows and their steps.
_CELLS_PER_SECOND = 1_000_000  # Under a time limit. That leaves most of it for training.
_MAX_PAST_LAGS = 200  # Of all the other columns together.
_RIDGE_ROWS = 3.0  # The linear model's penalty, for each of its inputs.
_ROWS_PER_INPUT = 2  # It is skipped with fewer.
_N_REWEIGHTINGS = 3
_N_NETWORKS = 4
# Networks soon overfit, so their steps are this times the root of the number of values or, if that
# is more, one for so many values.
_STEPS_FACTOR = 3.0
_VALUES_PER_STEP = 120
_VALUES_PER_BACKTEST_STEP = 250  # The last steps gain too little to change the choice.
_MAX_STEPS = 5_000
_MAX_WORK = 2.5e8  # Steps times weights.
_SHARE_TO_TRAIN = 0.7  # Of the time that is left.
_SETTINGS = NetworkSettings(
    hidden=(128, 128),
    optimizer="adam",
    learning_rate=0.003,
    batch_size=256,
    n_restarts=1,
    penalty=0.5,
)


def _draw(job: Job, max_windows: int) -> Examples:
    n_cells = min(_MAX_CELLS, _CELLS_PER_SECOND * job.deadline.seconds_left)
    return draw_examples(job, max_windows, n_cells, np.random.default_rng(job.seed))


def linear(job: Job, reads_others: bool = False) -> np.ndarray:
    """With `reads_others`, it also has a window of each past column of numbers or flags."""
    examples = _draw(job, _MAX_LINEAR_WINDOWS)
    columns = job.history.panel.past if reads_others else ()
    numbers = [column.values for column in columns if column.n_categories <= 2]
    lags = 1 + np.arange(min(examples.windows.length, _MAX_PAST_LAGS // max(1, len(numbers))))

    def inputs(windows: Windows) -> np.ndarray:
        others = (_standardised(windows.of_column(values, lags)) for values in numbers)
        return np.hstack([windows.signed, *others])

    weights = _fit_linear(inputs(examples.windows), examples, is_robust=job.power == 1)
    return examples.windows.forecast(lambda windows: inputs(windows) @ weights)


def _standardised(lags: np.ndarray) -> np.ndarray:
    """Each row less its mean, over its mean deviation. A blank becomes 0."""
    counts = (~np.isnan(lags)).sum(axis=1, keepdims=True).clip(1)
    deviations = np.nan_to_num(lags - np.nansum(lags, axis=1, keepdims=True, dtype=float) / counts)
    sizes = np.abs(deviations).sum(axis=1, keepdims=True) / counts
    return (deviations / np.where(sizes > 0, sizes, 1)).astype(np.float32)


def _fit_linear(X: np.ndarray, examples: Examples, is_robust: bool) -> np.ndarray:
    """Ridge weights from `X` to every step at once. Reweighting approaches the absolute error.

    All steps share one solve, so an unknown target is filled with its own fit, as in EM.
    """
    if len(X) < _ROWS_PER_INPUT * X.shape[1]:
        raise TooLittleHistory
    is_known, targets = examples.weights > 0, examples.errors
    shares, n_known = examples.weights.mean(axis=1), is_known.sum(axis=1)
    weights = shares * (n_known >= np.median(n_known))
    for _ in range(_N_REWEIGHTINGS + 1):
        raise_if_late()
        weighted = X.T * (weights / weights.mean()).astype(np.float32)
        gram = (weighted @ X).astype(float)
        gram += np.eye(len(gram)) * (_RIDGE_ROWS * len(gram) + 1e-6 * gram.diagonal().max())
        coefficients = np.linalg.solve(gram, weighted @ targets).astype(np.float32)
        fitted = X @ coefficients
        targets = np.where(is_known, examples.errors, fitted)
        sizes = np.abs(targets - fitted).sum(axis=1) / n_known.clip(1)
        weights = shares / (sizes + 0.1 * sizes.mean() + 1e-6) if is_robust else shares
    return coefficients


def networks(job: Job) -> np.ndarray:
    """The mean of four, which read long or short windows, and are symmetric or not."""
    examples = _draw(job, _MAX_WINDOWS)
    short = replace(examples, windows=examples.windows.shortened)
    seconds = _SHARE_TO_TRAIN * job.deadline.seconds_left / ceil(_N_NETWORKS / job.n_threads)

    def train(number: int) -> Callable[[Windows], np.ndarray]:
        is_short, is_symmetric = divmod(number, 2)
        signs = (1, -1) if is_symmetric and job.quantile is None else (1,)
        # Only the first sees the calendar, which also lets a network learn single dates by heart.
        inputs = partial(_inputs, has_calendar=number == 0)
        rng = np.random.default_rng([job.seed, number])
        network = _train(short if is_short else examples, inputs, signs, Deadline(seconds), rng)
        return lambda windows: network(windows.shortened if is_short else windows)

    with Pool(job.n_threads) as pool:
        fitted = pool.map(train, range(_N_NETWORKS))
    return examples.windows.forecast(lambda windows: np.mean([f(windows) for f in fitted], axis=0))


def _train(
    examples: Examples,
    inputs: Callable[[Windows, int], np.ndarray],
    signs: tuple[int, ...],
    deadline: Deadline,
    rng: np.random.Generator,
) -> Callable[[Windows], np.ndarray]:
    """With the sign -1, a network also learns from every series turned upside down.

    That doubles its data, and keeps it from taking one boom that all the series shared for a law.
    """
    job = examples.windows.job
    X = np.vstack([inputs(examples.windows, sign) for sign in signs])
    errors = np.vstack([sign * examples.errors for sign in signs])
    objective = _Steps(job.objective.score_loss, errors, np.vstack([examples.weights] * len(signs)))
    trainer = NetworkTrainer(X, np.arange(len(X)), objective, _SETTINGS, rng)
    n_values = job.sizes.sum()
    values_per_step = _VALUES_PER_STEP if job.until is None else _VALUES_PER_BACKTEST_STEP
    n_steps = max(_STEPS_FACTOR * np.sqrt(n_values), n_values / values_per_step)
    n_steps = min(n_steps * np.sqrt(len(signs)), _MAX_STEPS, _MAX_WORK / trainer.average.size)
    while trainer.n_steps < n_steps and deadline.seconds_left > 0:
        trainer.step()
    raise_if_late()
    graph = trainer.graph(trainer.average[0])
    return lambda windows: np.mean(
        [sign * apply_part(graph, inputs(windows, sign)[:, :-1]) for sign in signs], axis=0
    )


def _inputs(windows: Windows, sign: int, has_calendar: bool) -> np.ndarray:
    """They end in a column of ones, as the trainer needs."""
    history, signed = windows.history, windows.squashed
    columns = [sign * signed, windows.unsigned, windows.relative_size[:, None]]
    for phase in history.phases(history.steps(*windows.origins)) if has_calendar else ():
        angles = 2 * np.pi * phase[:, None] * np.arange(1, 3)
        columns += [np.sin(angles), np.cos(angles)]
    return np.hstack([*columns, np.ones((len(signed), 1))], dtype=np.float32)


class _Steps(NetworkObjective):
    """The objective of a network with an output for each step, some of which are unknown."""

    def __init__(self, loss: Loss, errors: np.ndarray, weights: np.ndarray) -> None:
        self._loss, self._errors, self._weights = loss, errors, weights
        self.offset, self.head = np.zeros(errors.shape[1]), identity()
        typical = np.mean(np.abs(loss.gradient(0.0, errors)) * weights)
        self._factor = 1 / float((typical or 1) * np.sqrt(errors.shape[1]))

    def gradients(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        gradients = self._loss.gradient(outputs, self._errors[rows].T) * self._weights[rows].T
        return (gradients * (self._factor / len(rows))).astype(np.float32, order="C")
