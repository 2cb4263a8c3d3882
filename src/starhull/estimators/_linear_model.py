"""What `LinearClassifier` and `LinearRegressor` share: from arguments and rows to fits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import (
    NONNEGATIVE,
    Check,
    Deferred,
    InputError,
    Pool,
    by_rows,
    count_nonzero,
    is_dask,
    number,
    partition,
    partition_column,
    per_part,
    whole_number,
)
from starhull.estimators._checks import SCALE, check_each, either
from starhull.estimators._scores import X_FORMAT, LinearPredictor, TrainingData
from starhull.losses import Loss, Target
from starhull.solvers import (
    CoefficientTable,
    FittedTerms,
    LinearFit,
    LinearTask,
    Splits,
    stratified_folds,
    tabulate,
)

_N_FOLDS = 5  # For alpha="auto", where leaving one row out does not apply.


def _read_alphas(alphas: Any) -> int | np.ndarray | None:
    if np.ndim(alphas) != 1 or not len(alphas):
        return whole_number(1).read(alphas)
    return np.array([NONNEGATIVE("alphas", alpha) for alpha in alphas])


@dataclass(eq=False, repr=False)
class LinearModel(LinearPredictor):
    """Fits by the batch solvers, with alpha given or chosen. Subclasses choose the default loss."""

    _x_format: ClassVar[dict[str, Any]] = X_FORMAT | {"accept_sparse": ["csr", "csc"]}

    loss: str | Loss
    _: KW_ONLY
    alpha: float | str = "auto"
    l1_ratio: float = 0.0
    penalty_factor: Any = None
    signs: Any = None
    cv: Any = None
    radius: float | None = None
    fit_intercept: bool = True
    tol: float = 1e-8
    max_iter: int = 2000
    warm_start: bool = False
    keep_predictions: bool = False
    n_jobs: int | None = None
    random_state: Any = 0

    def _check_arguments(self) -> None:
        check_each(
            self,
            alpha=either(NONNEGATIVE, "auto"),
            l1_ratio=number("from 0 to 1", lambda ratio: 0 <= ratio <= 1),
            radius=either(SCALE, None),
            tol=NONNEGATIVE,
            max_iter=whole_number(0),
        )

    def _read_rows(self, X: Any, y: Any, **columns: Any) -> tuple[Any, ...]:
        """Beside a Dask array, y and the other columns are cut into its partitions."""
        if not is_dask(X):
            return super()._read_rows(X, y, **columns)
        self._check_arguments()
        if self.alpha == "auto" and (self.cv is not None or self.keep_predictions):
            raise InputError(
                "cv and keep_predictions need a list of all the rows, which Dask arrays never "
                "gather: leave them out, or give alpha a number."
            )
        X = by_rows(X, "X")
        if X.ndim != 2 or y is None:
            raise InputError(f"Give y, and X of shape (rows, features); X has shape {X.shape}.")
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = X.shape[1]
        others = [partition_column(column, name, X) for name, column in {"y": y, **columns}.items()]
        return per_part(partial(check_array, **X_FORMAT), partition(X, "X", X)), *others

    def _fit(self, X: Any, y: Any, **columns: Any) -> Self:
        data, splits = self._read_data(X, y, **columns), None
        is_auto = isinstance(self.alpha, str)
        if is_auto and self.cv is not None:
            cv = check_cv(self.cv, data.target.y, classifier=is_classifier(self))
            splits = list(cv.split(data.X, data.target.y))
        # Without a penalty there is no L1 part, and the smooth solver finds the least norm.
        l1_ratio = 0.0 if self.alpha == 0 else self.l1_ratio
        with self._task(data, l1_ratio, n_fits=0 if is_auto else 1) as task:
            if self.warm_start and np.size(getattr(self, "coef_", ())) == np.prod(task.shape):
                task.start_from(np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_))
            alpha, path = self.alpha, None
            if isinstance(alpha, str):
                folds, keep = partial(self._draw_folds, data.target), self.keep_predictions
                alpha, path = task.choose_alpha(splits, folds, self.max_iter, keep)
                predictions = {a: self._respond(s) for a, s in path.predictions.items()}
                path = replace(path, predictions=predictions)
            (fit,) = task.fit_path(
                [float(alpha)], self.tol, self.max_iter, self.radius, polish=True
            )
        return self._finish(fit, data, path)

    def _fit_path(self, X: Any, y: Any, alphas: Any, **columns: Any) -> list[Self]:
        if self.radius is not None:
            raise InputError("fit_path varies alpha, and takes no radius: leave it out.")
        alphas = Check("a count, or a list of numbers from 0", _read_alphas)("alphas", alphas)
        is_count = isinstance(alphas, int)
        template = clone(self).set_params(alpha=1.0)
        data = template._read_data(X, y, **columns)
        with template._task(data, self.l1_ratio, alphas if is_count else len(alphas)) as task:
            alphas = task.alpha_grid(alphas, self.max_iter) if is_count else alphas
            order = np.argsort(-alphas, kind="stable")
            fits = list(task.fit_path(alphas[order].tolist(), self.tol, self.max_iter))
        models = []
        for place in np.argsort(order):
            template.alpha = fits[place].alpha
            models.append(copy(template)._finish(fits[place], data, None))
        return models

    @contextmanager
    def _task(self, data: TrainingData, l1_ratio: float, n_fits: int) -> Iterator[LinearTask]:
        """The task, inside the limits on threads that its fits need."""
        X, target, factors, signs = data.X, data.target, _read_factors(self), _read_signs(self)
        if signs is not None and target.row_shape:
            raise InputError(
                f"signs needs two classes, and y has {target.row_shape[0]}: a column cannot raise "
                "the odds of them all. Leave signs out, or fit one class against the rest."
            )
        is_smooth = l1_ratio == 0 and signs is None
        if self.radius is not None and not (is_smooth and factors is None):
            raise InputError(
                "radius cannot be combined with l1_ratio, penalty_factor or signs: leave it out, "
                "and set alpha."
            )
        if isinstance(X, Deferred) and not is_smooth:
            raise InputError(
                "Dask arrays take neither l1_ratio nor signs, whose solver reads X by columns: "
                "leave them out, or fit a sample in memory."
            )
        rows = X, data.loss, data.ys, target.sample_weight, target.offset
        penalty: dict[str, Any] = {"l1_ratio": l1_ratio, "factors": factors, "signs": signs}
        intercept = bool(self.fit_intercept)
        with Pool(self.n_jobs) as pool, self._numerics(X, len(target)):
            yield LinearTask(*rows, pool=pool, intercept=intercept, n_fits=n_fits, **penalty)

    def _finish(self, fit: LinearFit, data: TrainingData, path: Any) -> Self:
        self._store_fit(fit, data.target)
        self.alpha_, self.path_, self._has_offset = fit.alpha, path, data.target.offset is not None
        self._training = None if isinstance(data.X, Deferred) else data
        self._warn_if_unsolved(fit)
        return self

    def _tabulate(
        self, X: Any, y: Any, confidence: float, robust: bool | None, **columns: Any
    ) -> CoefficientTable:
        check_is_fitted(self)
        data = getattr(self, "_training", None)
        if X is not None and not is_dask(X):
            data = copy(self)._read_data(X, y, **columns)
        elif data is None or X is not None:
            raise InputError(
                "Standard errors need the training rows in memory, and a model keeps none once it "
                "is pickled or copied, or if it was fitted on Dask arrays. Pass X and y."
            )
        elif any(column is not None for column in (y, *columns.values())):
            raise InputError("Pass X as well, or no rows at all to use those that fit was given.")
        coefs, intercepts = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        self._check_fitted_on(data, coefs, intercepts)
        factors, signs = _read_factors(self), _read_signs(self)
        has_penalty = self.alpha_ > 0 and (factors is None or factors.any())
        is_held = signs is not None and ((signs != 0) & (coefs == 0)).any()
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(coefs.shape[1])])
        fitted = FittedTerms(
            X=data.X,
            target=data.target,
            loss=data.loss,
            coefs=coefs,
            intercepts=intercepts if self.fit_intercept else None,
            is_penalised=bool(has_penalty or is_held) or self.radius is not None,
            names=list(names),
        )
        return tabulate(fitted, confidence, robust)

    def _check_fitted_on(self, data: TrainingData, coefs: Any, intercepts: Any) -> None:
        """Only the training rows give the model its `objective_`."""
        objective, slack = np.nan, 1e-9 * data.target.y.var()
        if coefs.shape == (*(data.target.row_shape or [1]), data.X.shape[1]):
            with self._task(data, self.l1_ratio, n_fits=0) as task:
                # An intercept that cancels large offsets has lost digits. At a kink, where the
                # slope is not 0, they can be all of a perfect fit's objective.
                lost = 4 * np.spacing(abs(coefs) @ abs(task.design.shift) + abs(intercepts))
                objective, *nearby = (
                    task.evaluate(coefs, intercepts + error, self.alpha_)[0]
                    for error in (0, -lost, lost)
                )
                slack += np.ptp([objective, *nearby])
        if not abs(objective - self.objective_) <= 1e-5 * abs(self.objective_) + slack < np.inf:
            raise InputError(
                "These are not the rows and settings that the model was fitted with, or they have "
                "changed since. Pass the X, y, weights and offset that fit was given, or fit again."
            )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_training"}

    def _draw_folds(self, target: Target) -> Splits:
        y, weights = target.y, target.sample_weight
        n_folds = min(_N_FOLDS, len(y) if weights is None else count_nonzero(weights))
        if n_folds < 2:
            raise InputError("alpha='auto' needs more than 1 sample: give alpha a number.")
        seed = self.random_state
        if isinstance(y, Deferred) and not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)  # Every pass must draw the same folds.
        splits = per_part(_shuffled_folds, y, weights, n_folds, seed)
        return [(splits[fold][0], splits[fold][1]) for fold in range(n_folds)]


def _shuffled_folds(y: np.ndarray, weights: np.ndarray | None, n_folds: int, seed: Any) -> Splits:
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    return list(stratified_folds(check_random_state(seed).permutation(rows), y, n_folds))


def _read_factors(model: LinearModel) -> np.ndarray | None:
    factors = _per_column(model, "penalty_factor", 1.0)
    if factors is not None and (is_wrong := ~((factors >= 0) & (factors < np.inf))).any():
        raise InputError(
            f"penalty_factor is {factors[is_wrong][0]:g} for {_name(model, is_wrong)}: give a "
            "finite number from 0. To leave a column out, drop it from X."
        )
    return factors


def _read_signs(model: LinearModel) -> np.ndarray | None:
    """None if no column is constrained."""
    signs = _per_column(model, "signs", 0.0)
    if signs is not None and (is_wrong := ~np.isin(signs, (-1, 0, 1))).any():
        raise InputError(
            f"signs is {signs[is_wrong][0]:g} for {_name(model, is_wrong)}: give 1 for a "
            "coefficient that is never negative, -1 for one that is never positive, or 0."
        )
    return signs if signs is not None and signs.any() else None


def _name(model: LinearModel, is_wrong: np.ndarray) -> str:
    column, names = int(is_wrong.argmax()), getattr(model, "feature_names_in_", None)
    return f"column {column if names is None else repr(names[column])}"


def _per_column(model: LinearModel, argument: str, default: float) -> np.ndarray | None:
    """From one number, one for each column, or a mapping from some names or positions."""
    setting, n_columns = getattr(model, argument), model.n_features_in_
    if setting is None:
        return None
    names = getattr(model, "feature_names_in_", ())
    # A pandas Series is matched by its index, like a mapping.
    if isinstance(setting, Mapping) or (len(names) and hasattr(setting, "items")):
        positions = {key: j for keys in (range(n_columns), names) for j, key in enumerate(keys)}
        entries, setting = setting.items(), [default] * n_columns
        for key, value in entries:
            if key not in positions:
                remedy = "a name of X's" if len(names) else "a data frame as X to use names,"
                raise InputError(
                    f"{argument} names {key!r}, which is not a column of X: give {remedy} or a "
                    f"position from 0 to {n_columns - 1}."
                )
            setting[positions[key]] = value
    try:
        values = np.asarray(setting, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must hold numbers: {error}") from None
    if values.shape not in ((), (n_columns,)):
        raise InputError(
            f"{argument} has shape {values.shape}: give one number for each of {n_columns} "
            "columns, or a dict for some of them."
        )
    return np.broadcast_to(values, n_columns)
