"""Columns that may have been made from the target, and how well it is predicted without them.

There are two signs. A column may predict the target almost perfectly: sorted by it, neighbouring
rows then have nearly the same target. For numbers that is close to the rank correlation of
Chatterjee, "A new coefficient of correlation" (2021), which no monotone change of either column
alters. Or a column may give away a class that the other columns together cannot come near, as a
status that is sometimes wrong does, or a reason that is filled in for most who left.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from starhull._runtime import listing, option
from starhull.automl._probe import Probe, as_columns, probe_folds
from starhull.data import Dataset, Target
from starhull.model import METRICS
from starhull.tables import Feature, Schema

_MAX_CELLS, _MIN_ROWS, _MAX_ROWS = 1_000_000, 2_000, 20_000
_MIN_ROWS_PER_CLASS = 30
_MIN_EXPECTED_DIFFERENCES = 20  # Neighbours that would differ by chance.
# The most that a leak leaves of the chance difference: about one wrong label in 80.
_MAX_SHARE_FOR_CLASSES = 0.05
_MAX_SHARE_FOR_RANKS = 0.0125
_SHARE_OF_PAIRS_KEPT = 0.9  # The others may be wrong cells.
# In a series, last period's value predicts this one's far better than shuffled rows suggest.
_STRICTNESS_IN_TIME = 0.01
_MAX_STATES = 50  # A column with more values is judged by whether it is filled, and not 0.
_MIN_SHARE_EXPLAINED = 0.5
_MIN_PURITY, _MIN_RECALL = 0.98, 0.35  # Of a state that only a minority class has.
_MIN_RISE = 1.5  # Of the probe's loss, without the columns.
_ROWS_TO_SCORE = 4_000


class Leaks(NamedTuple):
    """The columns' headers, and a sentence that names them with the score without them."""

    names: tuple[str, ...]
    warning: str


def suspects(schema: Schema, data: Dataset) -> dict[str, bool]:
    """By header, and whether the column alone predicts almost perfectly."""
    rows = _sample(data.target, _MAX_CELLS // len(schema.features))
    sample, named = data.take(rows), {}
    target = sample.target
    y = target.y if target.n_classes else rankdata(target.y)
    for position, feature in enumerate(schema.features):
        if feature.is_exposure:
            continue
        column = sample.columns.column(position)
        if not feature.is_text and _predicts_alone(column, feature, y, target):
            named[feature.name] = True
        elif target.n_classes and any(_gives_away(s, target) for s in _states(column, feature)):
            named.setdefault(feature.name, False)
    return named


def judge_leaks(
    schema: Schema, data: Dataset, suspected: dict[str, bool], ids: Collection[str]
) -> Leaks | None:
    """None if the suspects are `ids`, or are only strong columns among others."""
    names = tuple(name for name in suspected if name not in ids)
    if not names:
        return None
    sample = data.take(_sample(data.target, _ROWS_TO_SCORE))
    probe = Probe.of(sample).without(j for j, f in enumerate(schema.features) if f.name in ids)

    def predict(left_out: Collection[str]) -> np.ndarray:
        hidden = (j for j, feature in enumerate(schema.features) if feature.name in left_out)
        return probe.without(hidden).predict(probe_folds(sample.target), n_trees=24, leaf_size=8)

    with_them, without = predict(()), predict(names)
    is_scored = ~np.isnan(with_them[:, 0])
    loss, loss_without = (probe.losses(p)[is_scored].sum() for p in (with_them, without))
    if not loss_without > _MIN_RISE * loss and (certain := [n for n in names if suspected[n]]):
        names, without = tuple(certain), predict(certain)
    elif not loss_without > _MIN_RISE * loss:
        return None
    label, (before, after) = _scores(probe.Y[is_scored], with_them[is_scored], without[is_scored])
    it, they = ("it", "it is") if len(names) == 1 else ("them", "they are")
    can_drop = any(column.role == "target" for column in schema.columns)
    return Leaks(
        names,
        f"{listing(names)} may have been made from {schema.target!r}: a quick model's {label} is "
        f"{before:.3f} with {it}, and {after:.3f} without. If {they} not known at the time of "
        f"prediction, leave {it} out" + f" with {option('drop')}" * can_drop + ".",
    )


def _scores(Y: np.ndarray, *predictions: np.ndarray) -> tuple[str, list[float]]:
    """R squared for a number, and for classes the mean area under each one's ROC curve."""
    is_number = not np.isin(Y, (0, 1)).all()
    metric, columns = METRICS["r2" if is_number else "roc_auc"], np.flatnonzero(np.ptp(Y, axis=0))
    return metric.label, [
        float(np.mean([metric.value(Y[:, k], p[:, k], None) for k in columns])) for p in predictions
    ]


def _sample(target: Target, count: int) -> np.ndarray:
    """Shuffled rows, with some of every class however rare."""
    random, y = np.random.default_rng(0), target.y
    order = random.permutation(len(y))
    is_taken = np.arange(len(y)) < np.clip(count, _MIN_ROWS, _MAX_ROWS)
    if target.n_classes:
        shuffled = y[order]
        counts = np.bincount(shuffled[is_taken], minlength=y.max() + 1)
        for label in np.flatnonzero(counts < _MIN_ROWS_PER_CLASS):
            is_taken[np.flatnonzero(shuffled == label)[:_MIN_ROWS_PER_CLASS]] = True
    return random.permutation(order[is_taken])


def _predicts_alone(column: np.ndarray, feature: Feature, y: np.ndarray, target: Target) -> bool:
    # Ties stay shuffled, or a table that is sorted by its target would seem to leak.
    order = np.argsort(column, kind="stable")
    values, is_pair = column[order], np.ones(len(y) - 1, dtype=bool)
    if feature.categories is not None:
        is_pair = np.diff(np.nan_to_num(values, nan=-1)) == 0
    if target.groups is not None:
        is_pair &= np.diff(target.groups[order]) != 0
    strictness = 1.0
    if target.time is not None:
        # Whatever follows the clock predicts a trend, and says nothing of the rows to come.
        periods = np.unique(target.time, return_inverse=True)[1]
        is_pair &= np.abs(np.diff(periods[order])) >= min(2, periods.max() // 10)
        strictness = _STRICTNESS_IN_TIME
    # Missing cells sort last. Their being missing may be the leak, or may hide it.
    for end in {len(y), int(np.count_nonzero(~np.isnan(values)))}:
        first = np.flatnonzero(is_pair[: max(end - 1, 0)])
        left, right = y[order[first]], y[order[first + 1]]
        if 2 * len(first) >= len(y) and _agree(left, right, bool(target.n_classes), strictness):
            return True
    return False


def _agree(left: np.ndarray, right: np.ndarray, classify: bool, strictness: float) -> bool:
    _, counts = np.unique(left, return_counts=True)
    by_chance = len(left) - counts @ counts / len(left)
    if by_chance < _MIN_EXPECTED_DIFFERENCES:
        return False
    if not classify:
        squares, chance = (
            np.sort((left - other) ** 2)[: round(_SHARE_OF_PAIRS_KEPT * len(left))].mean()
            for other in (right, np.random.default_rng(0).permutation(right))
        )
        # Even a perfect column steps from each rank to the next.
        return bool(chance > 0 and squares <= max(strictness * _MAX_SHARE_FOR_RANKS * chance, 2))
    # Even a perfect column of numbers has to pass from each class to the next.
    borders = min(len(counts) - 1, by_chance / 10)
    return bool(np.count_nonzero(left != right) - borders <= _MAX_SHARE_FOR_CLASSES * by_chance)


def _states(column: np.ndarray, feature: Feature) -> Iterator[np.ndarray]:
    """The column as a few states: its own values, and whether it has its usual one."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(counts) <= _MAX_STATES and not feature.is_text:
        yield codes
    if counts.max() > 0.05 * len(column):
        yield (codes == counts.argmax()).astype(np.intp)


def _gives_away(states: np.ndarray, target: Target) -> bool:
    """Whether they explain most of the classes, or one of them marks much of a minority alone."""
    if target.groups is not None:  # What is constant in a group would be counted many times.
        rows = np.unique(target.groups, return_index=True)[1]
        states, target = states[rows], target.take(rows)
    Y, sizes = as_columns(target), np.bincount(states)
    Y = np.column_stack([1 - Y, Y]) if target.n_classes == 2 else Y
    counts = np.column_stack([np.bincount(states, indicator) for indicator in Y.T])
    totals, others = Y.sum(axis=0), (counts[states] - Y) / (sizes[states, None] - 1).clip(1)
    spread = np.sum((Y - Y.mean(axis=0)) ** 2)
    if spread < _MIN_EXPECTED_DIFFERENCES:
        return False
    is_pure = (counts >= _MIN_PURITY * sizes[:, None]) & (counts >= _MIN_EXPECTED_DIFFERENCES)
    is_marked = (np.sum(counts * is_pure, axis=0) >= _MIN_RECALL * totals) & (totals > 0)
    is_explained = np.sum((Y - others) ** 2) <= (1 - _MIN_SHARE_EXPLAINED) * spread
    return bool(is_explained or (is_marked & (totals < 0.6 * len(Y))).any())
