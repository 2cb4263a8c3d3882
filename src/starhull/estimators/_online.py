"""Linear models trained by stochastic gradient methods, in one go or chunk by chunk."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from starhull._runtime import InputError
from starhull.data import distinct_labels, read_values, read_weights
from starhull.estimators._linear_lazy import lazy_on_dask
from starhull.estimators._online_base import OnlineModel
from starhull.estimators._scores import ScoreClassifier, ScoreRegressor
from starhull.estimators._targets import read_labels
from starhull.losses import Loss


@dataclass(eq=False, repr=False)
class OnlineClassifier(ScoreClassifier, OnlineModel):
    """A linear classifier for more rows than memory holds, with steps derived from the data.

    Minimises the objective of `LinearClassifier`: the weighted mean loss plus (alpha / 2) |w|^2.
    Columns may have any scale or offset. A `fit` that cannot prove its tolerance warns.

    Parameters
    ----------
    loss : "log_loss", "hinge", "squared_hinge" or starhull.losses.Loss
        As for `LinearClassifier`. Your own loss needs only `value` and `gradient`.
    optimizer : "sgd", "momentum", "adagrad", "rmsprop" or "adam"
    alpha : float
    radius : float, optional
        Each step is projected onto |w| <= radius.
    fit_intercept : bool
    step : "auto", float or callable
        "auto" centres and scales the columns internally, derives falling steps from them, and
        caps each row's effect. A number, or a rule such as `starhull.optimize.LipschitzStep`, runs
        the textbook method from 0 on the columns as they are.
    decay : float
        The fraction that each step keeps of the velocity, or of RMSProp's mean square.
    batch_size : int, "auto" or "full"
        Rows for each step. "auto" is 1, but more for RMSProp, and on mostly zero rows where that
        is faster. Textbook "sgd" always takes 1.
    average : "recent" or bool
        "recent" averages the points with weights t^2, True equally; False keeps the last.
    shuffle : bool
        Whether each pass takes its rows in a new random order.
    tol : float or None
        `fit` stops when `gap_` is at most `tol` times the mean loss of the best constant. With
        None it makes `max_iter` passes, and spends little on `gap_`, which is then looser.
    max_iter : int
        The most passes that `fit` makes.
    random_state : int, RandomState or None

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_scores, n_features) and (n_scores,)
    classes_ : ndarray
    objective_, gap_, converged_ : float, float and bool
        After `fit` only. `gap_` bounds `objective_` minus the optimum, or is infinite.
    n_iter_, n_steps_ : int
        The passes of the last call, and the steps since the start.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> model = OnlineClassifier()
    >>> for _ in range(10):
    ...     X = rng.normal(size=(1000, 2)) * [1, 1000]
    ...     model = model.partial_fit(X, X @ [1, 0.001] > 0, classes=[False, True])
    >>> model.predict([[1, -500], [1, -1500]])
    array([ True, False])
    """

    loss: str | Loss = "log_loss"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh to dense or sparse `X`. A row of weight 0 counts as absent."""
        loss = self._resolve_loss()
        X, y = self._read(X, y)
        classes, labels, weights = read_labels(y, sample_weight, None)
        loss, targets = self._targets(loss, labels, len(classes))
        fit = self._fit(X, self._config(loss, len(classes)), targets, weights)
        self.classes_ = classes
        self._warn_if_unsolved(fit)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on with one pass over these rows. The first call needs every label in `classes`."""
        loss = self._resolve_loss()
        X, y = self._read(X, y, reset=self._is_new)
        classes = self._stream_classes(classes)
        positions = {label: position for position, label in enumerate(classes.tolist())}
        found, indices = distinct_labels(y)
        if unknown := [label for label in found.tolist() if label not in positions]:
            raise InputError(
                f"y holds {unknown[0]!r}, which is not in classes={classes}: list every label in "
                "the first call to partial_fit."
            )
        labels = np.array([positions[label] for label in found.tolist()])[indices]
        loss, targets = self._targets(loss, labels, len(classes))
        weights = read_weights(sample_weight, len(y))
        self._update(X, self._config(loss, len(classes)), targets, weights)
        self.classes_ = classes
        return self

    def _stream_classes(self, classes: Any) -> np.ndarray:
        if self._is_new:
            if classes is None or len(np.unique(classes)) < 2:
                raise InputError(
                    "The first call to partial_fit needs classes: every label of the stream, "
                    f"which is more than one class; got {classes!r}."
                )
            return np.unique(classes)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes must stay {self.classes_}, or be left out; got {classes}.")
        return self.classes_


@dataclass(eq=False, repr=False)
class OnlineRegressor(ScoreRegressor, OnlineModel):
    """A linear regression for more rows than memory holds, with steps derived from the data.

    Minimises the objective of `LinearRegressor`, in which the squared error is halved. The other
    parameters, and the attributes, are those of `OnlineClassifier`; `coef_` has shape
    (n_features,).

    Parameters
    ----------
    loss : "squared_error", "huber", "poisson" or starhull.losses.Loss
        Such as `Power(p=3)`, `Absolute()` or `Quantile(0.9)`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2)) * 100
    >>> model = OnlineRegressor().fit(X, X @ [2, -1] + 5)
    >>> model.coef_.round(1), model.converged_
    (array([ 2., -1.]), True)
    """

    loss: str | Loss = "squared_error"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh to dense or sparse `X`. A row of weight 0 counts as absent."""
        loss = self._resolve_loss()
        X, y = self._read(X, y)
        y, weights = self._read_values(y, loss, sample_weight)
        self._warn_if_unsolved(self._fit(X, self._config(loss, 0), [y], weights))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on with one pass over these rows."""
        loss = self._resolve_loss()
        X, y = self._read(X, y, reset=self._is_new)
        y, weights = read_values(y, loss, None), read_weights(sample_weight, len(y))
        self._update(X, self._config(loss, 0), [y], weights)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The predicted mean."""
        return self._respond(self._scores(X))
