"""A fitted estimator, reduced to parts."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from starhull._runtime import InputError, count_threads, single_threaded_blas
from starhull.graph import (
    ByPrecision,
    Chain,
    Evaluator,
    InvalidModel,
    NumpyQuota,
    Part,
    WithOffset,
    parts_of,
)
from starhull.losses import per_row
from starhull.model._archive import write_archive
from starhull.model._inputs import as_floats, as_table, float32_columns, has_dates
from starhull.model._records import check_labels

_MAX_WIDTH = 1 << 22
_CELLS_PER_BLOCK = 1 << 21
_LABEL_TYPES = (str, int, float, bool)
_LABEL_DTYPES = ("U", "O", "b1", "f2", "f4", "f8", *(k + size for k in "iu" for size in "1248"))


class Predictor:
    """What `starhull.load` returns for a saved estimator. It needs NumPy, not scikit-learn.

    It has the estimator's `predict`, and for a classifier `predict_proba` or, where the
    estimator had none, `decision_function`.

    Attributes
    ----------
    classes_ : ndarray or None
        The labels, of the type that they had. None for regression.
    n_features_in_ : int
    feature_names_in_ : list of str or None
        If the estimator was fitted on a data frame, columns are taken from frames by these names.

    Examples
    --------
    >>> import starhull, tempfile
    >>> from sklearn.linear_model import LogisticRegression
    >>> fitted = LogisticRegression().fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     starhull.save(fitted, f"{folder}/model.starhull")
    ...     model = starhull.load(f"{folder}/model.starhull")
    >>> model.predict([[0.5], [2.5]]).tolist()
    ['low', 'high']
    """

    _absent = "zero"  # Or "missing" or "refused": the entries that a sparse matrix leaves out.
    _takes_dates = True

    def __init__(
        self,
        part: Part,
        method: str,
        n_features: int,
        classes: np.ndarray | None = None,
        feature_names: Sequence[str] | None = None,
        text_columns: Sequence[int] = (),
    ) -> None:
        self._part, self._method, self._text_columns = part, method, list(text_columns)
        self.n_features_in_, self.classes_ = n_features, classes
        self.feature_names_in_ = None if feature_names is None else list(feature_names)
        if type(n_features) is not int or not 0 < n_features <= _MAX_WIDTH:
            raise InvalidModel(f"a model takes from 1 to {_MAX_WIDTH:,} columns")
        if feature_names is not None and list(map(type, feature_names)) != [str] * n_features:
            raise InvalidModel("there is not one name for each column")
        if classes is not None and not (
            _type_name(classes) in _LABEL_DTYPES
            and all(type(label) in _LABEL_TYPES for label in classes.tolist())
        ):
            raise InvalidModel("the labels must be text, numbers or booleans")
        self._evaluate = Evaluator(part, n_features, _CELLS_PER_BLOCK, in_threads=True)
        if self._evaluate.n_outputs != _count_outputs(method, classes):
            raise InvalidModel("the outputs are not those of a model with one target")
        if self._evaluate.peak_width > _MAX_WIDTH:
            raise InvalidModel(f"a step makes over {_MAX_WIDTH:,} columns")
        self._evaluate_float32, self._float32_columns = self._evaluate, set()
        if (
            isinstance(part, Chain)
            and part.steps
            and isinstance(first := part.steps[0], ByPrecision)
        ):
            single = Chain((first.float32, *part.steps[1:]))
            self._evaluate_float32 = Evaluator(single, n_features, _CELLS_PER_BLOCK)
            self._float32_columns = set(first.columns.tolist())

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The predicted value, or the likeliest label, for each row.

        A regressor that was fitted with an `offset` takes these rows' own.
        """
        check_offset(offset, isinstance(getattr(self, "_part", None), WithOffset))
        outputs = self._outputs(X) if offset is None else self._offset_outputs(X, offset)
        if self.classes_ is None:
            return outputs
        chosen = outputs.argmax(axis=1) if outputs.ndim == 2 else (outputs > 0).astype(np.intp)
        return self.classes_[chosen]

    @property
    def predict_proba(self) -> Any:
        """`predict_proba(X)` gives one column of probabilities for each of `classes_`."""
        return self._offer("predict_proba")

    @property
    def decision_function(self) -> Any:
        """`decision_function(X)` gives the scores of a classifier that has no probabilities."""
        return self._offer("decision_function")

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model file. It replaces only another saved estimator, unless `force`."""
        check_labels(None if self.classes_ is None else self.classes_.tolist())
        write_archive(path, {"predictor": self._to_document()}, self._part, force)

    def _warm_up(self) -> None:
        """Load the kernels that batches of any size use, and build their tables."""
        NumpyQuota.spend()
        count_threads()
        with single_threaded_blas():  # Its first use finds the libraries.
            for part in parts_of(self._part):
                part.warm_up()

    def _note_dates(self, checked: Any) -> None:
        """Libraries count time in other units, so dates are taken only if they were `checked`."""
        self._takes_dates = has_dates(checked)

    def _offer(self, method: str) -> Any:
        if method != self._method:
            raise AttributeError(f"This model has no {method}: use {self._method}.")
        return self._outputs

    def _table(self, X: Any) -> Any:
        table = as_table(X, self.feature_names_in_)
        if (n_columns := table.shape[1]) != self.n_features_in_:
            raise InputError(f"X has {n_columns} columns; the model takes {self.n_features_in_}.")
        if self._absent == "refused" and hasattr(table, "tocsr"):
            raise InputError(
                "The estimator read sparse rows otherwise than dense ones, and was saved for dense "
                "ones. If it was fitted on sparse rows, save it again with those as X; if not, "
                "pass X.toarray()."
            )
        if not self._takes_dates and has_dates(table):
            raise InputError(
                "X has a column of dates, and this model takes none. Convert it to the numbers "
                "that the estimator was fitted on."
            )
        return table

    def _offset_outputs(self, X: Any, offset: Any) -> np.ndarray:
        assert isinstance(self._part, WithOffset)
        table = self._table(X)
        offset = per_row(offset, "offset", table.shape[0])

        def with_offset(rows: np.ndarray) -> np.ndarray:
            block = as_floats(
                table[int(rows[0]) : int(rows[-1]) + 1], self._text_columns, self._absent
            )
            return np.column_stack([block, offset[rows]])

        evaluate = Evaluator(self._part.part, self.n_features_in_ + 1, _CELLS_PER_BLOCK)
        return finite_predictions(evaluate(np.arange(len(offset)), with_offset))[:, 0]

    def _outputs(self, X: Any) -> np.ndarray:
        outputs = finite_predictions(self._raw_outputs(self._table(X)))
        is_matrix = self._method == "predict_proba" or self._evaluate.n_outputs > 1
        return outputs if is_matrix else outputs[:, 0]

    def _raw_outputs(self, table: Any) -> np.ndarray:
        columns = self._float32_columns
        in_float32 = columns and columns.issubset(float32_columns(table))
        evaluate = self._evaluate_float32 if in_float32 else self._evaluate
        return evaluate(
            table, partial(as_floats, text_columns=self._text_columns, absent=self._absent)
        )

    def _to_document(self) -> dict[str, Any]:
        return {
            "method": self._method,
            "n_features": self.n_features_in_,
            "feature_names": self.feature_names_in_,
            "text_columns": self._text_columns,
            **({} if self._absent == "zero" else {"absent": self._absent}),
            **({} if self._takes_dates else {"takes_dates": False}),
            **labels_to_document(self.classes_),
        }

    @classmethod
    def _from_document(cls, document: dict[str, Any], root: Part) -> Self:
        predictor = cls(
            root,
            document["method"],
            document["n_features"],
            labels_from_document(document),
            document["feature_names"],
            document["text_columns"],
        )
        predictor._absent = document.get("absent", "zero")
        predictor._takes_dates = document.get("takes_dates", True)
        if predictor._absent not in ("zero", "missing", "refused"):
            raise InvalidModel("the reading of sparse rows is unknown")
        return predictor


def check_offset(offset: Any, was_fitted_with_one: bool) -> None:
    if offset is not None and not was_fitted_with_one:
        raise InputError("This model was fitted without an offset: leave offset out.")
    if offset is None and was_fitted_with_one:
        raise InputError(
            "This model was fitted with an offset, but was given none for these rows. Pass "
            "offset=, or offset=0 for predictions per unit of exposure."
        )


def labels_to_document(classes: np.ndarray | None) -> dict[str, Any]:
    if classes is None:
        return {"classes": None, "class_type": None}
    return {"classes": classes.tolist(), "class_type": _type_name(classes)}


def labels_from_document(document: dict[str, Any]) -> np.ndarray | None:
    check_labels(document["classes"])
    if document["classes"] is None:
        return None
    if document["class_type"] not in _LABEL_DTYPES:
        raise InvalidModel("the labels' type is unknown")
    return np.array(document["classes"], dtype=document["class_type"])


def finite_predictions(outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise InputError(
            "The model has no finite prediction for some rows. Fill in or drop their missing, "
            "infinite or extreme values."
        )
    return outputs


def _count_outputs(method: str, classes: np.ndarray | None) -> int | None:
    if classes is None:
        return 1 if method == "predict" else None
    if len(classes) == 0:
        return None
    scores = 1 if len(classes) == 2 else len(classes)
    return {"predict_proba": len(classes), "decision_function": scores}.get(method)


def _type_name(labels: np.ndarray) -> str:
    kind = labels.dtype.kind
    return kind if kind in "UO" else f"{kind}{labels.itemsize}"
