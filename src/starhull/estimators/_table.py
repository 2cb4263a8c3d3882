"""The portfolio as scikit-learn estimators."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import (
    Tags,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import Deadline, InputError
from starhull.convert import PredictsByGraph
from starhull.estimators._checks import read_fit_target
from starhull.fitting import N_FOLDS, fit_planned, read_and_plan_with_y
from starhull.losses import Log, Squared, Target, distinct_labels
from starhull.model import FitOptions, TablePredictor
from starhull.tables import open_table, typed_target


def _array_header(name: str) -> str:
    """An array's columns are x0, x1 and so on, and can be named by position."""
    return f"x{name}" if name.isdigit() else name


def _is_ordered(y: Any) -> bool:
    """Whether it holds pandas' ordered categories, or polars' Enum."""
    dtype = getattr(y, "dtype", None)
    return bool(getattr(dtype, "ordered", type(dtype).__name__ == "Enum"))


# `fit` is given a frame and its target, and writes nothing, so these options are no parameters.
_OF_FILES = {"sheet", "encoding", "header", "save_predictions", "force", "scheduler", "insecure"}
_OF_ROWS = {"target", "task", "drop", "weight", "max_weight", "group", "time", "holdout", "test"}
_NOT_OFFERED = {*_OF_FILES, *_OF_ROWS, "estimators", "false_positive_cost", "false_negative_cost"}
_NAMING_COLUMNS = ("categorical", "text", "increasing", "decreasing")


def _with_fit_options(*left_out: str) -> Callable[[type], Any]:
    """Makes the fields of FitOptions the parameters of an estimator. `fit` checks them."""

    def decorate(estimator: type) -> Any:
        offered = [f for f in fields(FitOptions) if f.name not in {*_NOT_OFFERED, *left_out}]
        estimator.__annotations__ = {field.name: Any for field in offered}
        for field in offered:
            setattr(estimator, field.name, field.default)
        return dataclass(eq=False, repr=False, kw_only=True)(estimator)

    return decorate


class _TableEstimator(PredictsByGraph, BaseEstimator):
    _auto_request_sample_weight = True  # As scikit-learn's own do, from version 1.10.

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Cross-validate the portfolio, and keep the winner and its best partner.

        Parameters
        ----------
        X : data frame or array of n rows
            It may hold numbers, text, dates and blanks, which are read as `fit_table` reads them.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            A row of weight 0 counts as absent.
        groups : array-like of shape (n,), optional
            Rows of one group always stay in the same fold.
        """
        options = self._options(is_frame=hasattr(X, "columns"))
        deadline = Deadline.from_time_limit(options.time_limit)
        if isinstance(y, str):
            raise InputError(f"y holds the target's values, not its name: pass table[{y!r}].")
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        name, X = str(getattr(y, "name", None) or "y"), self._checked(X, ensure_min_samples=N_FOLDS)
        check_consistent_length(X, y, groups)
        target = self._read_target(y, name, sample_weight, groups)
        if options.positive is None and target.n_classes == 2 and _is_ordered(y):
            options = replace(options, positive=y.max())
        table = open_table(X, **options.reading)
        while name.casefold() in map(str.casefold, table.names):  # `evaluate` would mix them up.
            name = "target" if name == "y" else f"_{name}"
        # The groups need a name for messages, which must differ from the target's.
        group = None if groups is None else "_groups" if name == "groups" else "groups"
        options = replace(options, target=name, group=group)
        model = fit_planned(read_and_plan_with_y(table, target, options, deadline))
        self.model_, self.n_features_in_ = model, len(model.schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        names = None
        if hasattr(X, "columns") and all(isinstance(column, str) for column in X.columns):
            names, self.feature_names_in_ = list(X.columns), np.array(X.columns, dtype=object)
        self._predictor = TablePredictor(model, target.classes, names)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predicted value, or the likeliest label. A frame's columns are found by name."""
        check_is_fitted(self)
        return self._predictor.predict(self._checked(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.non_deterministic = self.time_limit is not None or self.latency_budget is not None
        return tags

    def _options(self, *, is_frame: bool) -> FitOptions:
        parameters = self.get_params(deep=False)
        if not isinstance(seed := parameters["random_state"], Integral):
            parameters["random_state"] = check_random_state(seed).randint(2**31 - 1)
        options = FitOptions("y", **parameters)
        if is_frame:
            return options
        headers: Any = {key: map(_array_header, getattr(options, key)) for key in _NAMING_COLUMNS}
        exposure = options.exposure and _array_header(options.exposure)
        return replace(options, exposure=exposure, **headers)

    def _checked(self, X: Any, **limits: int) -> Any:
        if hasattr(X, "columns"):
            return X
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        return check_array(X, dtype=None, ensure_all_finite=False, estimator=self, **limits)

    def _read_target(self, y: Any, name: str, sample_weight: Any, groups: Any) -> Target:
        # As an array, nullable integers and booleans would turn into floats.
        if hasattr(y, "to_list") and not isinstance(y.dtype, np.dtype):
            y = np.fromiter(y.to_list(), object)
        y = typed_target(
            column_or_1d(y, warn=True), name, as_labels=is_classifier(self), missing=self.missing
        )
        target = read_fit_target(y, Log() if is_classifier(self) else Squared(), sample_weight)
        counted = target.y[target.weights > 0]
        if np.ptp(target.y) == 0:
            raise InputError("y has only one class or value, so there is nothing to learn.")
        if len(counted) < N_FOLDS or np.ptp(counted) == 0:
            left = f"under {N_FOLDS} rows" if np.ptp(counted) else "only one class or value of y"
            raise InputError(
                f"sample_weight is 0 in {len(y) - len(counted):,} of {len(y):,} rows, which leaves "
                f"{left}. Correct the weights, or leave them out."
            )
        codes = None if groups is None else distinct_labels(column_or_1d(groups), "groups")[1]
        return replace(target, groups=codes)


@_with_fit_options("log_target", "target_range", "exposure")
class TableClassifier(ClassifierMixin, _TableEstimator):
    """The portfolio of `fit_table`, as a classifier for pipelines and cross-validation.

    `fit_table` describes each of its parameters. `random_state` may also be None or a RandomState.

    Attributes
    ----------
    model_ : TableModel
        What `fit_table` would return. Its `summary` has the leaderboard and the members.
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray
        If `X` was a frame whose columns are named by text.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"hours": range(30), "school": ["Ely", "Rye", None] * 10})
    >>> model = TableClassifier().fit(X, X["hours"] > 14)
    >>> model.predict(pd.DataFrame({"hours": [3, 26], "school": "Ely"})).tolist()
    [False, True]
    """

    @property
    def classes_(self) -> np.ndarray:
        """The label of each column of `predict_proba`."""
        check_is_fitted(self)
        return np.asarray(self._predictor.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability."""
        check_is_fitted(self)
        return self._predictor.predict_proba(self._checked(X))


@_with_fit_options("positive")
class TableRegressor(RegressorMixin, _TableEstimator):
    """The portfolio of `fit_table`, as a regressor for pipelines and cross-validation.

    `fit_table` describes each of its parameters, and `exposure` names a column of `X`. It has the
    fitted attributes of `TableClassifier`, but for `classes_`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = 3 * X[:, 0] - 2 * X[:, 1]
    >>> TableRegressor().fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.95
    True
    """
