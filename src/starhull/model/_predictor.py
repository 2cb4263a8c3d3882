"""A fitted estimator, reduced to parts."""

import os
from typing import Any

import numpy as np

from starhull._runtime import InputError, count_threads, single_threaded_blas
from starhull.graph import ByPrecision, Chain, Evaluator, NumpyQuota, Part, WithOffset, parts_of
from starhull.losses import per_row
from starhull.model._archive import write_document
from starhull.model._document import CELLS_PER_BLOCK, EstimatorDocument, finite_predictions
from starhull.model._inputs import as_floats, as_table, float32_columns, has_dates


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

    _takes_offset = False

    def __init__(self, document: EstimatorDocument) -> None:
        document.check()
        self.document, self._method, root = document, document.method, document.root
        self.classes_ = None if document.labels is None else document.labels.array
        self.n_features_in_, self.feature_names_in_ = document.n_features, document.feature_names
        self._takes_offset = isinstance(root, WithOffset)
        self._evaluate_float32, self._float32_columns = document.evaluator, set()
        first = root.steps[0] if isinstance(root, Chain) and root.steps else None
        if isinstance(root, Chain) and isinstance(first, ByPrecision):
            single = Chain((first.float32, *root.steps[1:]))
            self._evaluate_float32 = Evaluator(
                single, document.n_features, CELLS_PER_BLOCK, in_threads=True
            )
            self._float32_columns = set(first.columns.tolist())

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The predicted value, or the likeliest label, for each row.

        A regressor that was fitted with an `offset` takes these rows' own.
        """
        check_offset(offset, self._takes_offset)
        outputs = self.outputs(X) if offset is None else self._offset_outputs(X, offset)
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
        write_document(path, self.document, force)

    def warm_up(self) -> None:
        warm_up_kernels(self.document.root)

    def outputs(self, X: Any) -> np.ndarray:
        """What the estimator's method gives."""
        outputs = finite_predictions(self.raw_outputs(self._table(X)))
        is_matrix = self._method == "predict_proba" or outputs.shape[1] > 1
        return outputs if is_matrix else outputs[:, 0]

    def raw_outputs(self, table: Any) -> np.ndarray:
        """From the result of `as_table`, with no checks of the rows or the outputs."""
        columns = self._float32_columns
        in_float32 = columns and columns.issubset(float32_columns(table))
        evaluate = self._evaluate_float32 if in_float32 else self.document.evaluator
        return evaluate(table, self._as_floats)

    def _offer(self, method: str) -> Any:
        if method != self._method:
            raise AttributeError(f"This model has no {method}: use {self._method}.")
        return self.outputs

    def _table(self, X: Any) -> Any:
        table = as_table(X, self.feature_names_in_)
        if (n_columns := table.shape[1]) != self.n_features_in_:
            raise InputError(f"X has {n_columns} columns; the model takes {self.n_features_in_}.")
        if self.document.absent == "refused" and hasattr(table, "tocsr"):
            raise InputError(
                "The estimator read sparse rows otherwise than dense ones, and was saved for dense "
                "ones. If it was fitted on sparse rows, save it again with those as X; if not, "
                "pass X.toarray()."
            )
        if not self.document.takes_dates and has_dates(table):
            raise InputError(
                "X has a column of dates, and this model takes none. Convert it to the numbers "
                "that the estimator was fitted on."
            )
        return table

    def _as_floats(self, table: Any) -> np.ndarray:
        return as_floats(table, self.document.text_columns, self.document.absent)

    def _offset_outputs(self, X: Any, offset: Any) -> np.ndarray:
        root, table = self.document.root, self._table(X)
        assert isinstance(root, WithOffset)
        offset = per_row(offset, "offset", table.shape[0])

        def with_offset(rows: np.ndarray) -> np.ndarray:
            block = self._as_floats(table[int(rows[0]) : int(rows[-1]) + 1])
            return np.column_stack([block, offset[rows]])

        evaluate = Evaluator(root.part, self.n_features_in_ + 1, CELLS_PER_BLOCK, in_threads=True)
        return finite_predictions(evaluate(np.arange(len(offset)), with_offset))[:, 0]


def warm_up_kernels(graph: Part) -> None:
    """Load the kernels that batches of any size use, and build their tables."""
    NumpyQuota.spend()
    count_threads()
    with single_threaded_blas():  # Its first use finds the libraries.
        for part in parts_of(graph):
            part.warm_up()


def check_offset(offset: Any, was_fitted_with_one: bool) -> None:
    if offset is not None and not was_fitted_with_one:
        raise InputError("This model was fitted without an offset: leave offset out.")
    if offset is None and was_fitted_with_one:
        raise InputError(
            "This model was fitted with an offset, but was given none for these rows. Pass "
            "offset=, or offset=0 for predictions per unit of exposure."
        )
