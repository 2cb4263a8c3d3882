"""Rows unlike those that the user gave, on which a stored model must also match its estimator."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

_N_ROWS = 512
_MAX_COLUMNS = 32
# The most predictions that one kind of probe may ask of an estimator that keeps refusing it.
_MAX_ATTEMPTS = 7

# The values to try in a column, given those that it holds.
_Values = Callable[[np.ndarray], np.ndarray]


def probe_predictions(
    predict: Callable[[Any], Any], sample: Any
) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield a description, rows of the sample with some cells changed, and their predictions.

    Columns keep their types, because an estimator's arithmetic depends on them. If it refuses
    the rows, as a strict encoder does, each half of the changed columns is tried alone.
    """
    random = np.random.default_rng(0)
    rows = sample[random.integers(sample.shape[0], size=_N_ROWS)]
    positions = np.sort(random.permutation(sample.shape[1])[:_MAX_COLUMNS]).tolist()
    in_sample = {j: _column(sample, j) for j in positions}
    for description, values_for in _KINDS.items():
        values = {j: new for j in positions if len(new := values_for(in_sample[j]))}
        pending = deque([list(values)] if values else [])
        for _ in range(_MAX_ATTEMPTS):
            if not pending:
                break
            columns = pending.popleft()
            with warnings.catch_warnings(action="ignore"):
                probe = _change(rows, {j: values[j] for j in columns}, random)
                try:
                    predictions = np.asarray(predict(probe), dtype=np.float64)
                except Exception:  # Each library has its own errors.
                    half = len(columns) // 2
                    pending.extend([columns[:half], columns[half:]] if half else [])
                    continue
            yield description, probe, predictions


def _between(column: np.ndarray) -> np.ndarray:
    """Midpoints, where trees put their thresholds, and other fractions."""
    numbers = _numbers(column)
    steps = np.diff(numbers)
    return _like(np.r_[numbers[:-1] + steps / 2, numbers[:-1] + steps * 0.4], column)


def _outside(column: np.ndarray) -> np.ndarray:
    if not len(numbers := _numbers(column)):
        has_text = any(isinstance(value, str) for value in column)
        return np.array(["an unseen category"] if has_text else [], dtype=object)
    low, high = numbers[[0, -1]]
    reach = np.array([0.5, 1, (high - low) / 10, high - low])
    return _like(np.r_[low - reach, high + reach, 0], column)


def _nan(column: np.ndarray) -> np.ndarray:
    return np.array([np.nan], dtype=column.dtype) if column.dtype.kind in "fO" else column[:0]


def _none(column: np.ndarray) -> np.ndarray:
    has_text = column.dtype == object and any(isinstance(value, str) for value in column)
    return np.array([None] if has_text else [], dtype=object)


_KINDS: dict[str, _Values] = {
    "values between those of X": _between,
    "values outside those of X": _outside,
    "rows with NaN": _nan,
    "rows with None": _none,
}


def _numbers(column: np.ndarray) -> np.ndarray:
    """The distinct finite numbers, in order."""
    if column.dtype.kind not in "iuf":
        column = np.array(
            [value for value in column if isinstance(value, int | float)], dtype=float
        )
    return np.unique(column[np.isfinite(column)]).astype(np.float64)


def _like(values: np.ndarray, column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "iu":
        limits = np.iinfo(column.dtype)
        values = values[(values >= limits.min) & (values < limits.max)]
    return values.astype(column.dtype)


def _column(table: Any, j: int) -> np.ndarray:
    if hasattr(table, "columns"):
        return table[:, j].to_numpy()
    return table[:, [j]].toarray().ravel() if hasattr(table, "tocsr") else np.ravel(table[:, j])


def _change(rows: Any, values: dict[int, np.ndarray], random: np.random.Generator) -> Any:
    """Each row gets a new value in one of these columns, and in a fifth of the others."""
    is_frame, is_sparse = hasattr(rows, "columns"), hasattr(rows, "tocsr")
    changed = rows if is_frame else rows.tolil() if is_sparse else rows.copy()
    turns, columns = np.arange(_N_ROWS) % len(values), []
    for turn, (j, choices) in enumerate(values.items()):
        cells = np.flatnonzero((turns == turn) | (random.random(_N_ROWS) < 0.2))
        new = random.choice(choices, len(cells))
        if not is_frame:
            changed[cells, j] = new[:, None] if is_sparse else new
            continue
        # A column's type may not hold the values: a categorical takes no unseen category.
        with suppress(Exception):
            column = rows[:, j].scatter(cells.tolist(), new.tolist())
            columns += [column] if column.dtype == rows[:, j].dtype else []
    return rows.with_columns(*columns) if columns else changed.tocsr() if is_sparse else changed
