"""The steps of a neural estimator's fit: hold rows out, scale the columns, and take checkpoints."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from starhull._runtime import InputError, counted
from starhull.graph import Chain, Evaluator, Function, Part, Rescale, Standardize
from starhull.solvers import NetworkTrainer

_MAX_HELD_OUT = 10_000
_MAX_SCALING_ROWS = 5_000
_LINEAR_REACH = 3.0  # Beyond about this many standard deviations, inputs grow logarithmically.
MAX_CHECKPOINTS = 10  # Of each restart.
_MAX_STEPS_PER_CHECKPOINT = 200  # Otherwise there is one checkpoint per epoch.
_MAX_RELATIVE_LOSS = 5.0  # A training loss over this multiple of the constant's has diverged.
# To count as progress, the validation loss must fall by the sum of these fractions of the best loss
# so far and of the constant's loss.
_TOL_OF_BEST = 2e-3
_TOL_OF_CONSTANT = 1e-4


def hold_out(
    y: np.ndarray, share: float, rng: np.random.Generator, *, are_labels: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on and to hold out, spread evenly over `y`. Every class is trained on."""
    order = rng.permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    is_spare = np.append(False, np.diff(y[order]) == 0 if are_labels else np.ones(len(y) - 1, bool))
    spare = order[is_spare]
    if len(spare) == 0:
        raise InputError(
            f"No row can be held out from {counted(len(y), 'sample')}: a network needs two "
            f"or more rows{' of some class' * are_labels}."
        )
    count = min(max(1, round(share * len(y))), _MAX_HELD_OUT, len(spare))
    held_out = np.sort(spare[((np.arange(count) + 0.5) * len(spare) / count).astype(np.intp)])
    return np.delete(np.arange(len(y)), held_out), held_out


def fit_scaling(X: Any, rows: np.ndarray, rng: np.random.Generator) -> Part:
    """Brings columns of any unit and offset near the standard normal, and compresses outliers."""
    sample = _dense(X[rng.permutation(rows)[:_MAX_SCALING_ROWS]])
    low, lower, median, upper, high = np.quantile(sample, [0, 0.1, 0.5, 0.9, 1], axis=0)
    span = high - low
    if not np.isfinite(span).all():
        raise InputError("A column of X spans more than a float can hold: rescale it.")
    # A column that is constant in the sample may not be so in every row.
    span = np.where(span > 0, span, np.maximum(abs(low), 1.0))
    within = (sample - low) / span
    deviation = span * within.std(axis=0)
    # A normal distribution's 10% and 90% points are 2.56 deviations apart, whatever the outliers.
    scale = np.where(upper > lower, np.minimum(deviation, (upper - lower) / 2.56), deviation)
    # Dividing a rare flag by its deviation would let it dominate the other columns.
    is_flag = ((sample == low) | (sample == high)).all(axis=0)
    center = np.where(is_flag, low + span * within.mean(axis=0), median)
    standardize = Standardize(center, _LINEAR_REACH * np.where(is_flag, span, scale))
    restore = Rescale(np.full(len(center), _LINEAR_REACH), np.zeros(len(center)))
    return Chain((standardize, Function("asinh"), restore))


def apply_checked(part: Part, X: Any, dtype: type = np.float64) -> np.ndarray:
    output = Evaluator(part, X.shape[1], 2**18)(X, _dense, dtype)
    if not np.isfinite(output).all():
        raise InputError("X holds values so extreme that they overflow: correct them.")
    return output


def _dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


class Checkpoint(NamedTuple):
    """Averaged `parameters` after `step` steps, with their held-out `outputs` and `risk`."""

    step: int
    risk: float
    parameters: np.ndarray
    outputs: np.ndarray


def train_until_settled(
    trainer: NetworkTrainer, X: np.ndarray, held_out: np.ndarray, patience: int, max_epochs: int
) -> tuple[dict[str, Checkpoint], str | None]:
    """Until no restart improves on the rows `held_out`, whose inputs are `X`.

    Returns the checkpoints by name, after the best constant, and words for anything unsound.
    """
    objective, max_steps = trainer.objective, max_epochs * trainer.steps_per_epoch
    interval = min(trainer.steps_per_epoch, _MAX_STEPS_PER_CHECKPOINT)
    by_restart: list[list[Checkpoint]] = [[] for _ in trainer.average]
    is_stable, is_improving = np.ones(len(by_restart), dtype=bool), True
    constant_risk = objective.constant_losses[held_out].mean()
    history: list[float] = []
    while is_improving and trainer.n_steps < max_steps:
        is_stable &= _take_steps(trainer, min(interval, max_steps - trainer.n_steps))
        outputs = trainer.outputs(X)
        risks = objective.losses(outputs, held_out).mean(axis=1)
        is_stable &= np.isfinite(risks)
        if not is_stable.any():
            break
        for index in np.flatnonzero(is_stable):
            saved = trainer.average[index].copy(), outputs[index].copy()
            add_checkpoint(by_restart[index], Checkpoint(trainer.n_steps, risks[index], *saved))
        history.append(risks[is_stable].min())
        best_before = min(history[:-patience], default=np.inf)
        goal = best_before * (1 - _TOL_OF_BEST) - _TOL_OF_CONSTANT * constant_risk
        is_improving = min(history) < goal
    zeros = np.zeros(trainer.average.shape[1]), np.zeros(outputs.shape[1:])
    named = {"constant": Checkpoint(0, constant_risk, *zeros)}
    for restart, checkpoints in enumerate(by_restart):
        named |= {f"restart {restart}, step {point.step}": point for point in checkpoints}
    if not is_stable.all():
        rate = trainer.settings.learning_rate
        return named, (
            f"diverged in {(~is_stable).sum()} of {len(is_stable)} restarts, whose later "
            f"checkpoints were left out. Set learning_rate under {rate:.3g}."
        )
    unsettled = f"reached max_iter={max_epochs} before its held-out loss settled. Raise it."
    return named, unsettled if is_improving else None


def _take_steps(trainer: NetworkTrainer, count: int) -> np.ndarray:
    """Marks the restarts whose training loss stayed in bounds."""
    batches, outputs = zip(*(trainer.step() for _ in range(count)), strict=True)
    rows, constant_losses = np.concatenate(batches), trainer.objective.constant_losses
    risks = trainer.objective.losses(np.concatenate(outputs, axis=2), rows).mean(axis=1)
    return risks <= _MAX_RELATIVE_LOSS * max(constant_losses.mean(), constant_losses[rows].mean())


def add_checkpoint(points: list[Checkpoint], checkpoint: Checkpoint) -> None:
    """Append. If the list is full, drop the most crowded one, never the best, first or last."""
    points.append(checkpoint)
    if len(points) > MAX_CHECKPOINTS:
        best = min(range(len(points)), key=lambda index: points[index].risk)
        inner = (index for index in range(1, len(points) - 1) if index != best)
        del points[min(inner, key=lambda index: points[index + 1].step - points[index - 1].step)]
