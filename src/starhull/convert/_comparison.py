"""Compares a stored model with its estimator, on the user's rows and on rows unlike them."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from starhull._runtime import InputError, ModelFileError
from starhull.convert._responses import OffsetRegressor, was_fitted_with_offset
from starhull.model import Predictor, float32_columns

_TOLERANCE = 1e-6
_FLOAT32_TOLERANCE = 1e-4
_N_PROBE_ROWS = 512
_MAX_PROBED_COLUMNS = 32
# The most predictions that one kind of probe may ask of an estimator that keeps refusing it.
_MAX_ATTEMPTS = 7


def native_copy(table: Any) -> Any:
    """A copy for the estimator, whose steps may work in place."""
    return deepcopy(table.to_native() if hasattr(table, "columns") else table)


class Reference:
    """The estimator, and what its `method` gives for the `sample`."""

    def __init__(self, estimator: Any, method: str, sample: Any, has_xgboost: bool) -> None:
        self._estimator, self._method, self._sample = estimator, method, sample
        self._has_xgboost, self._expected = has_xgboost, self._outputs(sample)

    def _outputs(self, table: Any) -> np.ndarray:
        """Any offset is 0, as it is in a graph that is given none."""
        X = native_copy(table)
        if was_fitted_with_offset(self._estimator):
            return OffsetRegressor(self._estimator, np.zeros(table.shape[0])).predict(X)
        return np.asarray(getattr(self._estimator, self._method)(X))

    def require_same_outputs(self, predictor: Predictor, outputs: np.ndarray) -> None:
        """On the sample, for which the stored model gave these `outputs`, and on rows unlike it."""
        self._require_close(outputs, self._expected, "")
        for description, probe, wanted in _probe_predictions(self._outputs, self._sample):
            # A row that the stored model refuses, or has no finite output for, misleads nobody.
            try:
                stored = predictor.raw_outputs(probe)
            except InputError:
                continue
            is_finite = np.isfinite(stored) & np.isfinite(wanted := wanted.reshape(stored.shape))
            self._require_close(stored[is_finite], wanted[is_finite], f" on {description}")

    def reading_of_absent_cells(self, predictor: Predictor, rows: np.ndarray) -> str:
        """What the entries that a sparse matrix leaves out are to the estimator.

        It does not record whether it was fitted on sparse rows, so it is asked. `rows` are the
        sample as floats.
        """
        if hasattr(self._sample, "tocsr") or predictor.document.text_columns:
            return "zero"
        is_kept = np.random.default_rng(0).random(rows.shape) < 0.5
        dtype = np.float32 if float32_columns(self._sample) else np.float64
        probe = np.where(is_kept, rows, 0).astype(dtype)
        try:
            wanted = self._outputs(csr_matrix(probe))
        except Exception:  # Each library has its own errors.
            return "zero"
        readings = {"zero": probe, "missing": np.where(probe == 0, np.nan, probe)}
        for reading in ["missing"] * self._has_xgboost + ["zero"]:
            try:
                stored = predictor.raw_outputs(readings[reading])
            except InputError:
                continue
            if self._are_close(stored, wanted.reshape(stored.shape)):
                return reading
        return "refused"

    def _are_close(self, stored: np.ndarray, wanted: np.ndarray) -> bool:
        expected = self._expected
        # XGBoost sums its trees in float32, so its rounding error grows with the predictions' size.
        in_float32 = (
            self._has_xgboost or expected.dtype == np.float32 or float32_columns(self._sample)
        )
        scale = np.ptp(expected) + (0.1 if self._has_xgboost else 0.01) * np.abs(expected).max()
        # Rounding errors grow with a prediction that lies beyond those on the sample.
        beyond = np.abs(wanted - wanted.clip(expected.min(), expected.max()))
        tolerance = _FLOAT32_TOLERANCE if in_float32 else _TOLERANCE
        return bool((np.abs(stored - wanted) <= tolerance * (scale + beyond)).all())

    def _require_close(self, stored: np.ndarray, wanted: np.ndarray, where: str) -> None:
        if not self._are_close(stored, wanted := wanted.reshape(stored.shape)):
            raise ModelFileError(
                f"The stored form of this {type(self._estimator).__name__} differs from its "
                f"{self._method} by up to {np.abs(stored - wanted).max():.3g}{where}, so "
                "it was not saved. It uses a setting that a model file cannot hold: change that, "
                "or store this model with joblib."
                + " With sparse rows, try dense ones."
                * (self._has_xgboost or hasattr(self._sample, "tocsr"))
            )


def _probe_predictions(
    predict: Callable[[Any], Any], sample: Any
) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield a description, rows of the sample with some cells changed, and their predictions.

    Columns keep their types, because an estimator's arithmetic depends on them. If it refuses
    the rows, as a strict encoder does, each half of the changed columns is tried alone.
    """
    random = np.random.default_rng(0)
    rows = sample[random.integers(sample.shape[0], size=_N_PROBE_ROWS)]
    positions = np.sort(random.permutation(sample.shape[1])[:_MAX_PROBED_COLUMNS]).tolist()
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


# For each kind of probe, the values to try in a column, given those that it holds.
_KINDS = {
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
    turns, columns = np.arange(_N_PROBE_ROWS) % len(values), []
    for turn, (j, choices) in enumerate(values.items()):
        cells = np.flatnonzero((turns == turn) | (random.random(_N_PROBE_ROWS) < 0.2))
        new = random.choice(choices, len(cells))
        if not is_frame:
            changed[cells, j] = new[:, None] if is_sparse else new
            continue
        # A column's type may not hold the values: a categorical takes no unseen category.
        with suppress(Exception):
            column = rows[:, j].scatter(cells.tolist(), new.tolist())
            columns += [column] if column.dtype == rows[:, j].dtype else []
    return rows.with_columns(*columns) if columns else changed.tocsr() if is_sparse else changed
