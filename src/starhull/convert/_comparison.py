"""Compares a stored model with the estimator that it came from."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from starhull._runtime import InputError, ModelFileError
from starhull.convert._offset import predict_with_offset, was_fitted_with_offset
from starhull.convert._probes import probe_predictions
from starhull.model import Predictor, float32_columns

_TOLERANCE = 1e-6
_FLOAT32_TOLERANCE = 1e-4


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
            return predict_with_offset(self._estimator, X, np.zeros(table.shape[0]))
        return np.asarray(getattr(self._estimator, self._method)(X))

    def require_same_outputs(self, predictor: Predictor, outputs: np.ndarray) -> None:
        """On the sample, for which the stored model gave these `outputs`, and on rows unlike it."""
        self._require_close(outputs, self._expected, "")
        for description, probe, wanted in probe_predictions(self._outputs, self._sample):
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
