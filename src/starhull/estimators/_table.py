"""The portfolio as scikit-learn estimators."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import (
    Tags,
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import Deadline, InputError
from starhull.fitting import N_FOLDS, FitOptions, find_structure, fit_task, plan_task
from starhull.losses import Log, Loss, Squared, Target, distinct_labels, read_target
from starhull.model import TablePredictor
from starhull.tables import (
    Roles,
    as_header,
    as_headers,
    open_table,
    read_given_target,
    typed_target,
)


def _is_ordered(y: Any) -> bool:
    """Whether it holds pandas' ordered categories, or polars' Enum."""
    dtype = getattr(y, "dtype", None)
    return bool(getattr(dtype, "ordered", type(dtype).__name__ == "Enum"))


@dataclass(eq=False, repr=False, kw_only=True)
class _TableEstimator(BaseEstimator):
    _auto_request_sample_weight = True  # As scikit-learn's own do, from version 1.10.

    time_limit: float | None = None
    loss: str | Loss | None = None
    metric: str | None = None
    max_models: int | None = 2
    latency_budget: float | None = None
    extra_estimators: list[tuple[str, Any]] | None = None
    cache: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0
    decimal: str | None = None
    date_order: str | None = None
    categorical: Sequence[str] | None = None
    text: Sequence[str] | None = None
    increasing: Sequence[str] | None = None
    decreasing: Sequence[str] | None = None
    family: str | None = None
    background_rows: int = 64
    independent: bool = False
    keep_rows: bool = False
    missing: str | Sequence[str] = ()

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
        given = self.get_params(deep=False)
        deadline = Deadline.from_time_limit(given.pop("time_limit"))
        reading = {name: given.pop(name) for name in ("decimal", "date_order", "missing")}
        if not isinstance(self.random_state, Integral):
            given["random_state"] = check_random_state(self.random_state).randint(2**31 - 1)
        if "exposure" in given:
            given["exposure"] = as_header(given["exposure"])
        if not hasattr(X, "columns"):  # An array's columns are x0 and so on.
            for key in ("categorical", "text", "increasing", "decreasing"):
                given[key] = [f"x{n}" if str(n).isdigit() else n for n in as_headers(given[key])]
            if str(given.get("exposure")).isdigit():
                given["exposure"] = f"x{given['exposure']}"
        roles = Roles(group=None if groups is None else "groups")
        options = FitOptions(deadline=deadline, roles=roles, **given)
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
        opened = open_table(X, **reading)
        while name.casefold() in map(
            str.casefold, opened.names
        ):  # Or `evaluate` would mix them up.
            name = "target" if name == "y" else f"_{name}"
        with opened.parse(opened.names) as parsed:
            table = read_given_target(parsed, name, target, options.kinds)
            task = plan_task(table, parsed, options, find_structure(table, parsed, options))
        model = fit_task(task, options)
        self.model_, self.n_features_in_ = model, len(model.schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        names = None
        if hasattr(X, "columns") and all(isinstance(column, str) for column in X.columns):
            names, self.feature_names_in_ = list(X.columns), np.array(X.columns, dtype=object)
        self._table_predictor = TablePredictor(model, target.classes, names)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predicted value, or the likeliest label. A frame's columns are found by name."""
        check_is_fitted(self)
        return self._table_predictor.predict(self._checked(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.non_deterministic = self.time_limit is not None or self.latency_budget is not None
        return tags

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
        assert_all_finite(y, input_name="y")
        if is_classifier(self):
            check_classification_targets(y)
        target = read_target(y, Log() if is_classifier(self) else Squared(), sample_weight)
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


@dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(ClassifierMixin, _TableEstimator):
    """The portfolio of `fit_table`, as a classifier for pipelines and cross-validation.

    Parameters
    ----------
    time_limit : float, optional
        Seconds for `fit`.
    loss, metric, max_models, latency_budget, extra_estimators, cache, n_jobs, random_state,
    decimal, date_order, categorical, text, increasing, decreasing, family, background_rows,
    independent, keep_rows, missing
        As for `fit_table`. `random_state` may also be None or a RandomState.
    positive : label, optional
        As for `fit_table`: the class that monotone columns and metrics are about.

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

    positive: Any = None

    @property
    def classes_(self) -> np.ndarray:
        """The label of each column of `predict_proba`."""
        check_is_fitted(self)
        return np.asarray(self._table_predictor.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability."""
        check_is_fitted(self)
        return self._table_predictor.predict_proba(self._checked(X))


@dataclass(eq=False, repr=False, kw_only=True)
class TableRegressor(RegressorMixin, _TableEstimator):
    """`TableClassifier` for a numeric target.

    Parameters
    ----------
    time_limit, loss, metric, max_models, latency_budget, extra_estimators, cache, n_jobs,
    random_state, decimal, date_order, categorical, text, increasing, decreasing, family,
    background_rows, independent, keep_rows, missing, log_target, target_range, exposure
        As for `fit_table`. The exposure is a column of `X`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> y = 3 * X[:, 0] - 2 * X[:, 1]
    >>> TableRegressor().fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.95
    True
    """

    log_target: bool = False
    target_range: tuple[float, float] | None = None
    exposure: str | None = None
