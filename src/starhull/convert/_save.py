"""Converts a whole estimator, and checks that the result predicts the same."""

import os
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import InputError, ModelFileError
from starhull.convert._registry import Request, Unsupported, convert, package_of, walk_estimators
from starhull.model import Predictor, TableModel, as_floats, as_table, find_text_columns

MAX_CHECK_ROWS = 2000
_TOLERANCE = 1e-6
_FLOAT32_TOLERANCE = 1e-4
_XGBOOST_HINT = " With XGBoost, the usual causes are sparse or float32 input: use dense float64."


def save(estimator: Any, path: str | os.PathLike[str], X: Any = None) -> None:
    """Store a fitted estimator in a model file, which `starhull.load` opens without scikit-learn.

    The stored model must first reproduce the estimator's own predictions. An existing file is
    replaced only by a complete one.

    Parameters
    ----------
    estimator : fitted estimator or pipeline
        docs/model-file.md lists what the file can hold.
    path : str or path
    X : array, sparse matrix or data frame, optional
        Rows to check on, such as the training rows; they are not stored. Without them the check
        uses made-up numbers, which is weaker, and impossible for a model that takes text.

    Raises
    ------
    ModelFileError
        If the file cannot hold some part, which the message names, or the predictions differ.

    Examples
    --------
    >>> import starhull, tempfile
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ExtraTreesClassifier(10, random_state=0).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     starhull.save(forest, f"{folder}/iris.starhull", X)
    ...     starhull.load(f"{folder}/iris.starhull").predict(X[::50]).tolist()
    [0, 1, 2]
    """
    # A TableClassifier or TableRegressor already predicts through its graph.
    estimator = getattr(estimator, "_table_predictor", estimator)
    is_model = isinstance(estimator, Predictor | TableModel)
    (estimator if is_model else export(estimator, X)).save(path)


def export(estimator: Any, check_rows: Any = None) -> Predictor:
    """Convert the estimator, and check the result on `check_rows` or on synthetic rows."""
    # The check's own rows can cause warnings about unknown categories or missing column names.
    with warnings.catch_warnings(action="ignore", category=UserWarning), np.errstate(all="ignore"):
        return _export(estimator, check_rows)


def _export(estimator: Any, check_rows: Any) -> Predictor:
    method = _method(estimator)
    names, labels = _feature_names(estimator), list(getattr(check_rows, "columns", ()))
    if names != labels and names == [str(label) for label in labels]:
        names = None  # XGBoost and CatBoost turn integer labels into names that X does not have.
    table = as_table(_synthetic_rows(estimator) if check_rows is None else check_rows, names)
    n_rows, width = table.shape
    if n_rows == 0:
        raise InputError("X has no rows to check the model on. Give some training rows.")
    sample = table[:: -(-n_rows // MAX_CHECK_ROWS)]
    expected = _reference_predictions(estimator, method, sample, synthetic=check_rows is None)
    try:
        text_columns = find_text_columns(table)
    except ValueError as error:
        raise ModelFileError("X has vectors in its cells. Give each number a column.") from error
    rows = as_floats(sample, text_columns)
    classes = None if method == "predict" else np.asarray(estimator.classes_)
    kind = type(estimator).__name__
    try:
        part = convert(estimator, Request(method, rows, bool(text_columns)))
        predictor = Predictor(part, method, width, classes, names, text_columns)
        found = getattr(predictor, method)(sample)
    except Unsupported as error:
        raise ModelFileError(
            f"A model file cannot hold {' > '.join(error.path)}: {error}. Replace that part, or "
            "store this model with joblib."
        ) from None
    except InputError as error:
        raise ModelFileError(f"A model file cannot hold this {kind}: {error}") from error
    # XGBoost sums its trees in float32, so its rounding error grows with the predictions' size.
    has_xgboost = any(package_of(nested) == "xgboost" for _, nested in walk_estimators(estimator))
    in_float32 = has_xgboost or expected.dtype == np.float32 or _holds_float32(sample)
    tolerance = _FLOAT32_TOLERANCE if in_float32 else _TOLERANCE
    difference = np.abs(found - expected.reshape(found.shape)).max()
    scale = np.ptp(expected) + (0.1 if has_xgboost else 0.01) * np.abs(expected).max()
    if not difference <= tolerance * scale:
        raise ModelFileError(
            f"The stored form of this {kind} differs from its {method} by up to {difference:.3g}, "
            "so it was not saved. It uses a setting that a model file cannot hold: change that, "
            f"or store this model with joblib.{_XGBOOST_HINT if has_xgboost else ''}"
        )
    return predictor


def _method(estimator: Any) -> str:
    kind = type(estimator).__name__
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not is_estimator or not hasattr(estimator, "predict"):
        raise ModelFileError(f"A model file holds a fitted classifier or regressor, not a {kind}.")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise ModelFileError(f"This {kind} is not fitted. Fit it, then save it.") from None
    if not is_classifier(estimator):
        return "predict"
    if isinstance(estimator.classes_, list) and np.ndim(estimator.classes_[0]):
        raise ModelFileError(f"This {kind} has several targets. Save one model for each.")
    offered = (name for name in ("predict_proba", "decision_function") if hasattr(estimator, name))
    return next(offered, "predict")


def _feature_names(estimator: Any) -> list[str] | None:
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        return [str(name) for name in names]
    # CatBoost uses another attribute, which wrappers do not forward, and numbers unnamed columns.
    if hasattr(estimator, "steps"):
        return _feature_names(estimator.steps[0][1])
    if hasattr(estimator, "estimators_"):
        return _feature_names(estimator.estimators_[0])
    for inner in ("best_estimator_", "regressor_"):
        if hasattr(estimator, inner):
            return _feature_names(getattr(estimator, inner))
    names = getattr(estimator, "feature_names_", [])
    return None if names == [str(j) for j in range(len(names))] else names


def _synthetic_rows(estimator: Any) -> np.ndarray:
    if not hasattr(estimator, "n_features_in_"):
        raise ModelFileError("This model does not say how many columns it takes. Pass rows as X.")
    random = np.random.default_rng(0)
    shape = (200, estimator.n_features_in_)
    return random.integers(0, 8, shape) * 10.0 ** random.integers(-2, 2, (shape[0], 1))


def _reference_predictions(
    estimator: Any, method: str, sample: Any, *, synthetic: bool
) -> np.ndarray:
    is_frame = hasattr(sample, "columns")
    try:
        return np.asarray(getattr(estimator, method)(sample.to_native() if is_frame else sample))
    except Exception as error:  # CatBoost's errors have no narrower base class.
        tried = "made-up rows" if synthetic else "X"
        raise ModelFileError(
            f"The model cannot be checked, because it fails on {tried} "
            f"({(str(error) or repr(error)).splitlines()[0]}). Pass some of its training rows as X."
        ) from error


def _holds_float32(table: Any) -> bool:
    dtypes = table.schema.dtypes() if hasattr(table, "columns") else [table.dtype]
    return any(str(dtype).lower() == "float32" for dtype in dtypes)
