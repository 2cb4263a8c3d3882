"""Linear models trained by stochastic gradient methods, in one go or chunk by chunk."""

from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from starhull._runtime import NONNEGATIVE, InputError, Pool, warn, whole_number
from starhull.estimators._checks import SCALE, UnsolvedWarning, check_each, either
from starhull.estimators._scores import (
    LinearPredictor,
    ScoreClassifier,
    ScoreRegressor,
    TrainingData,
    lazy_on_dask,
)
from starhull.losses import (
    Huber,
    Loss,
    Softmax,
    Target,
    class_indices,
    distinct_labels,
    read_values,
    read_weights,
)
from starhull.mixing import loss_for_targets
from starhull.solvers import (
    AVERAGE,
    STEP,
    Chunk,
    LinearTask,
    OnlineConfig,
    SolverStatus,
    Step,
    Stream,
    resolve_optimizer,
)


@dataclass(eq=False, repr=False)
class OnlineModel(LinearPredictor):
    """Subclasses choose the default loss, and read the chunks of `partial_fit`."""

    loss: str | Loss
    _: KW_ONLY
    optimizer: str = "sgd"
    alpha: float = 1e-4
    radius: float | None = None
    fit_intercept: bool = True
    step: Step | str = "auto"
    decay: float = 0.9
    batch_size: int | str = "auto"
    average: bool | str = "recent"
    shuffle: bool = True
    tol: float | None = 1e-3
    max_iter: int = 1000
    random_state: Any = 0

    def _check_arguments(self) -> None:
        check_each(
            self,
            alpha=NONNEGATIVE,
            radius=either(SCALE, None),
            step=either(STEP, "auto"),
            decay=NONNEGATIVE,
            batch_size=either(whole_number(1), "auto", "full"),
            average=AVERAGE,
            tol=either(NONNEGATIVE, None),
            max_iter=whole_number(1),
        )

    def _config(self, data: TrainingData) -> OnlineConfig:
        return OnlineConfig(
            loss=data.loss,
            n_scores=prod(data.target.row_shape) if isinstance(data.loss, Softmax) else 1,
            alpha=float(self.alpha),
            radius=self.radius,
            intercept=bool(self.fit_intercept),
            optimizer=resolve_optimizer(self.optimizer, self.decay),
            step=None if isinstance(self.step, str) else self.step,
            batch_size=self.batch_size,
            average=self.average,
            shuffle=self.shuffle,
        )

    def _new_stream(self, config: OnlineConfig, chunk: Chunk) -> Stream:
        return Stream(config, chunk, check_random_state(self.random_state).randint(2**31 - 1))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh to dense or sparse `X`. A row of weight 0 counts as absent."""
        data = self._read_data(X, y, sample_weight=sample_weight)
        config, targets, weights = self._config(data), data.ys, data.target.sample_weight
        with self._numerics(data.X, len(data.target)), Pool(1) as pool:
            chunk = Chunk(data.X, targets, weights)
            stream = self._new_stream(config, chunk).with_chunk(config, chunk)
            rows = chunk.X, config.loss, targets, weights
            task = LinearTask(*rows, pool=pool, intercept=config.intercept)
            fit = stream.run_until_solved(chunk, task, self.tol, self.max_iter)
            if fit.status is not SolverStatus.CONVERGED and stream.has_diverged(chunk):
                raise InputError(self._divergence("Raise max_iter"))
        self._keep(stream)
        self._store_fit(fit, data.target)
        if self.tol is not None:  # Without a tolerance, a large gap is no reason to warn.
            self._warn_if_unsolved(fit)
        return self

    @property
    def _is_new(self) -> bool:
        return not hasattr(self, "_stream")

    def _update(self, data: TrainingData) -> Self:
        config = self._config(data)
        if not self._is_new and config.identity != self._stream.config.identity:
            raise InputError(
                "loss, optimizer, average and fit_intercept cannot change between calls to "
                "partial_fit: set them back, or start again with fit or a new estimator."
            )
        with self._numerics(data.X, len(data.target)):
            chunk = Chunk(data.X, data.ys, data.target.sample_weight)
            stream = self._new_stream(config, chunk) if self._is_new else self._stream
            stream = stream.with_chunk(config, chunk)
            stream.run(chunk)
            if stream.has_diverged(chunk):  # Later chunks may mend it, or these rows may be odd.
                remedy = "Shuffle the stream if its scale drifts, or give it more rows"
                warn(self._divergence(remedy), UnsolvedWarning)
        self._keep(stream)
        self._store_model(*stream.model(), data.target)
        self.n_iter_ = 1
        for name in ("objective_", "gap_", "converged_"):  # They described the previous model.
            self.__dict__.pop(name, None)
        return self

    def _keep(self, stream: Stream) -> None:
        self._stream: Stream = stream
        self.n_steps_ = stream.solvers[0].n_steps

    def _divergence(self, remedy_for_auto: str) -> str:
        remedy = remedy_for_auto if self.step == "auto" else "Lower step, or set step='auto'"
        return (
            f"{type(self).__name__} has over ten times the loss of a constant on the rows it has "
            f"just learnt from. {remedy}."
        )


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

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on with one pass over these rows. The first call needs every label in `classes`."""
        loss = self._resolve_loss()
        X, y = self._read(X, y, reset=self._is_new)
        classes = self._stream_classes(classes)
        labels, indices = distinct_labels(y)
        remedy = "list every label in the first call to partial_fit"
        y = np.array(class_indices(labels, classes, remedy))[indices]
        target = Target(y, classes, read_weights(sample_weight, len(y)))
        return self._update(TrainingData(X, target, self._loss_for(loss, target)))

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

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on with one pass over these rows."""
        loss = self._resolve_loss()
        X, y = self._read(X, y, reset=self._is_new)
        y, weights = read_values(y, loss, None), read_weights(sample_weight, len(y))
        if self.loss == "huber":
            loss = self._huber_of_stream(y, weights)
        return self._update(TrainingData(X, Target(y, sample_weight=weights), loss))

    def _huber_of_stream(self, y: np.ndarray, weights: np.ndarray | None) -> Loss:
        """The first chunk sets the threshold."""
        if not self._is_new and isinstance(self._stream.config.loss, Huber):
            return self._stream.config.loss
        if self._is_new and not np.ptp(y):
            raise InputError(
                "The first chunk's targets are all equal, so they give 'huber' no threshold. Start "
                "with more rows, or set one in the target's units, as in loss='huber:2.5'."
            )
        return loss_for_targets(self.loss, y, weights)

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The predicted mean."""
        return self._respond(self._scores(X))
