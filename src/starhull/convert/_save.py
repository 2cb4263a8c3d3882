"""Converts a whole estimator, and checks that the result predicts the same."""

import os
import warnings
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import InputError, ModelFileError, option
from starhull.convert._comparison import Reference, native_copy
from starhull.convert._privacy import NameCounter
from starhull.convert._registry import (
    HoldsRows,
    Request,
    Unsupported,
    convert,
    is_passthrough,
    package_of,
    walk_estimators,
)
from starhull.convert._responses import was_fitted_with_offset
from starhull.graph import ByPrecision, Part, Trees, WithOffset, chain, encode_graph, parts_of
from starhull.model import (
    EstimatorDocument,
    Labels,
    Predictor,
    TableModel,
    as_floats,
    as_table,
    find_text_columns,
    float32_columns,
    has_dates,
)

MAX_CHECK_ROWS = 2000


class PredictsByGraph:
    """A base for the estimators that need no converting. Their `fit` sets what `save` stores."""

    _predictor: Predictor


def save(
    estimator: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    *,
    keep_rows: bool = False,
    force: bool = False,
) -> None:
    """Store a fitted estimator in a model file, which `starhull.load` opens without scikit-learn.

    The stored model must first reproduce the estimator's own predictions, also on values between
    and beyond those of `X`, and on blanks. An existing file is replaced only by a complete one.

    Parameters
    ----------
    estimator : fitted estimator or pipeline
        docs/saving.md lists what the file can hold.
    path : str or path
        Its name ends in .starhull.
    X : array, sparse matrix or data frame, optional
        The training rows, to check on; they are not stored. Without them the check uses made-up
        numbers, which is weaker, and impossible for a model that takes text.
    keep_rows : bool, default=False
        Allows a model that holds training rows, or many names that occur only once in `X`.
    force : bool, default=False
        Replaces a file even if it is not a saved estimator, or a table model of the same target.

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
    if isinstance(estimator, PredictsByGraph):
        _require_fitted(estimator)
        estimator = estimator._predictor
    elif not isinstance(estimator, Predictor | TableModel):
        estimator = export(estimator, X, keep_rows=keep_rows, is_standalone=True)
    estimator.save(path, force=force)


def export(
    estimator: Any, check_rows: Any = None, *, keep_rows: bool = False, is_standalone: bool = False
) -> Predictor:
    """Convert the estimator, and check the result on `check_rows` or on synthetic rows.

    A model that `is_standalone` gets its rows from the user, and not from a table model. So it
    also follows the estimator on sparse rows and on the other float type, and guards its names.
    """
    # The check's own rows can cause warnings about unknown categories or missing column names.
    with warnings.catch_warnings(action="ignore", category=UserWarning), np.errstate(all="ignore"):
        return _export(estimator, check_rows, keep_rows, is_standalone)


def _export(estimator: Any, check_rows: Any, keep_rows: bool, is_standalone: bool) -> Predictor:
    method = _method(estimator)
    packages = {package_of(nested) for _, nested in walk_estimators(estimator)}
    labels = list(getattr(check_rows, "columns", ()))
    names = _original_names(_feature_names(estimator), labels, "lightgbm" in packages)
    table = as_table(_synthetic_rows(estimator) if check_rows is None else check_rows, names)
    n_rows, width = table.shape
    if n_rows == 0:
        raise InputError("X has no rows to check the model on. Give some training rows.")
    sample = table[:: -(-n_rows // MAX_CHECK_ROWS)]
    try:
        reference = Reference(estimator, method, sample, "xgboost" in packages)
    except Exception as error:  # CatBoost's errors have no narrower base class.
        tried = "made-up rows" if check_rows is None else "X"
        raise ModelFileError(
            f"The model cannot be checked, because it fails on {tried} "
            f"({(str(error) or repr(error)).splitlines()[0]}). Pass some of its training rows as X."
        ) from error
    try:
        text_columns = find_text_columns(table)
    except ValueError as error:
        raise ModelFileError("X has vectors in its cells. Give each number a column.") from error
    rows = as_floats(sample, text_columns)
    classes = None if method == "predict" else np.asarray(estimator.classes_)
    kind = type(estimator).__name__
    counter = NameCounter(table, rows, text_columns) if is_standalone and not keep_rows else None
    example = native_copy(sample[:1])
    request = Request(method, rows, bool(text_columns), example, is_standalone, keep_rows, counter)
    try:
        if was_fitted_with_offset(estimator):
            part: Part = WithOffset((convert(estimator, request._replace(has_offset=True)),))
        else:
            part = (_convert_for_both_precisions if is_standalone else convert)(estimator, request)
        document = EstimatorDocument(
            root=part,
            method=method,
            n_features=width,
            labels=Labels.of(classes),
            feature_names=names,
            text_columns=text_columns,
        )
        predictor = Predictor(document)
        outputs = predictor.outputs(sample)
    except HoldsRows as error:
        raise ModelFileError(
            f"A model file would give away training data in {' > '.join(error.path)}: {error}, "
            f"or allow it with {option('keep_rows', True)}."
        ) from None
    except Unsupported as error:
        raise ModelFileError(
            f"A model file cannot hold {' > '.join(error.path)}: {error}. Replace that part, or "
            "store this model with joblib."
        ) from None
    except InputError as error:
        raise ModelFileError(f"A model file cannot hold this {kind}: {error}") from error
    reference.require_same_outputs(predictor, outputs)
    if not is_standalone:
        return predictor
    absent = reference.reading_of_absent_cells(predictor, rows)
    return Predictor(replace(document, absent=absent, takes_dates=has_dates(table)))


def _original_names(
    names: list[str] | None, labels: list[Any], has_lightgbm: bool
) -> list[str] | None:
    """Undo what boosting libraries do to the `labels` of a frame's columns."""
    if names is None or all(name in labels for name in names):
        return names
    if has_lightgbm:
        # LightGBM numbers unnamed columns, and writes an underscore for a space.
        if names == [f"Column_{j}" for j in range(len(names))]:
            return None
        spelled = {str(label).replace(" ", "_"): str(label) for label in labels}
        names = [name if name in labels else spelled.get(name, name) for name in names]
    # Labels that are not text become names that X does not have.
    return None if names != labels and names == [str(label) for label in labels] else names


def _method(estimator: Any) -> str:
    kind = type(estimator).__name__
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not is_estimator or not hasattr(estimator, "predict"):
        raise ModelFileError(f"A model file holds a fitted classifier or regressor, not a {kind}.")
    _require_fitted(estimator)
    if not is_classifier(estimator):
        return "predict"
    if isinstance(estimator.classes_, list) and np.ndim(estimator.classes_[0]):
        raise ModelFileError(f"This {kind} has several targets. Save one model for each.")
    offered = (name for name in ("predict_proba", "decision_function") if hasattr(estimator, name))
    return next(offered, "predict")


def _require_fitted(estimator: Any) -> None:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        kind = type(estimator).__name__
        raise ModelFileError(f"This {kind} is not fitted. Fit it, then save it.") from None


def _feature_names(estimator: Any) -> list[str] | None:
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        return [str(name) for name in names]
    # CatBoost uses another attribute, which wrappers do not forward, and numbers unnamed columns.
    if hasattr(estimator, "steps"):
        return _feature_names(next(step for _, step in estimator.steps if not is_passthrough(step)))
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


def _convert_for_both_precisions(estimator: Any, request: Request) -> Part:
    """As `convert`, with the steps that differ when the example has the other precision.

    Only trees after a transformer need them: a rounding error can move a row to another leaf.
    """
    part = convert(estimator, request)
    in_pipeline = any(hasattr(nested, "steps") for _, nested in walk_estimators(estimator))
    if not in_pipeline or not any(isinstance(inner, Trees) for inner in parts_of(part)):
        return part
    table = as_table(request.example)
    is_float32 = bool(columns := float32_columns(table))
    if not (columns := columns or _float_columns(table)):
        return part
    try:
        example = _cast(table, columns, not is_float32)
        # What the file would give away has been checked already.
        other = convert(estimator, request._replace(example=example, keep_rows=True, names=None))
    except ValueError:  # To a strict encoder, a rounded category is an unknown one.
        return part
    forms = (part, other) if is_float32 else (other, part)
    single, double = (list(chain(form).steps) for form in forms)
    shared: list[Part] = []
    while single and double and _are_equal(single[-1], double[-1]):
        shared.insert(0, single.pop())
        double.pop()
    if not single and not double:
        return part
    return chain(ByPrecision(np.array(columns), chain(*single), chain(*double)), *shared)


def _float_columns(table: Any) -> list[int]:
    if hasattr(table, "columns"):
        return [j for j, dtype in enumerate(table.schema.dtypes()) if dtype.is_float()]
    return list(range(table.shape[1])) if table.dtype.kind in "iuf" else []


def _cast(table: Any, columns: list[int], to_float32: bool) -> Any:
    if not hasattr(table, "columns"):
        return table.astype(np.float32 if to_float32 else np.float64)
    dtype = nw.Float32 if to_float32 else nw.Float64
    return table.with_columns(*(table[:, j].cast(dtype) for j in columns)).to_native()


def _are_equal(first: Part, second: Part) -> bool:
    arrays: dict[str, np.ndarray] = {}
    others: dict[str, np.ndarray] = {}
    return encode_graph(first, arrays) == encode_graph(second, others) and all(
        np.array_equal(arrays[name], others[name], equal_nan=True) for name in arrays
    )
