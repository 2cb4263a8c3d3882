"""What the online classifier and regressor share: arguments, passes, and warnings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from starhull._runtime import InputError, Pool, single_threaded_blas, warn
from starhull.estimators._arguments import Rule, is_from
from starhull.estimators._linear_base import LinearPredictor, UnsolvedWarning, require_finite
from starhull.losses import Loss, Softmax
from starhull.optimize import Step, resolve_optimizer
from starhull.solvers import (
    Chunk,
    ConvergenceCheck,
    LinearFit,
    LinearTask,
    NotFinite,
    OnlineConfig,
    SolverStatus,
    Stream,
    make_design,
)


@dataclass(eq=False, repr=False)
class OnlineModel(LinearPredictor):
    """Subclasses choose the default loss, and turn `y` into targets."""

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

    def _rules(self) -> list[Rule]:
        is_step = self.step == "auto" or callable(self.step) or is_from(self.step, 1e-300)
        is_size = self.batch_size in ("auto", "full") or is_from(self.batch_size, 1, Integral)
        return [
            ("alpha", is_from(self.alpha, 0), "a number from 0"),
            ("step", is_step, "'auto', a positive number, or a function of the step's number"),
            ("decay", is_from(self.decay, 0), "at least 0 and under 1"),
            ("batch_size", is_size, "'auto', 'full' or a whole number from 1"),
            ("tol", self.tol is None or is_from(self.tol, 0), "None or a number from 0"),
            ("max_iter", is_from(self.max_iter, 1, Integral), "a whole number from 1"),
        ]

    def _config(self, loss: Loss, n_classes: int) -> OnlineConfig:
        return OnlineConfig(
            loss=loss,
            n_scores=n_classes if isinstance(loss, Softmax) else 1,
            alpha=float(self.alpha),
            radius=self.radius,
            intercept=bool(self.fit_intercept),
            optimizer=resolve_optimizer(self.optimizer, self.decay),
            step=None if isinstance(self.step, str) else self.step,
            batch_size=self.batch_size,
            average=self.average,
        )

    @contextmanager
    def _numerics(self, X: Any) -> Iterator[None]:
        with single_threaded_blas(X.shape[0] * X.shape[1]), np.errstate(all="ignore"):
            try:
                yield
            except NotFinite:
                require_finite(X, type(self).__name__)
                raise

    def _new_stream(self, config: OnlineConfig, chunk: Chunk) -> Stream:
        return Stream(config, chunk, check_random_state(self.random_state).randint(2**31 - 1))

    def _fit(self, X: Any, config: OnlineConfig, targets: Sequence[Any], weights: Any) -> LinearFit:
        with self._numerics(X), Pool(1) as pool:
            chunk = Chunk(X, targets, weights)
            stream = self._new_stream(config, chunk).with_chunk(config, chunk)
            design = make_design(chunk.X, config.intercept, pool)
            task = LinearTask(design, config.loss, targets, weights, None)
            check = ConvergenceCheck(task, config, self.tol)
            next_check = self.max_iter if self.tol is None else 1
            for n_iter in range(1, self.max_iter + 1):
                stream.run(chunk, self.shuffle)
                if n_iter == next_check:
                    fit = check(*stream.model(), n_iter)
                    if fit.status is SolverStatus.CONVERGED:
                        break
                    # A check costs a pass over the rows, so checks become rarer.
                    next_check = min(self.max_iter, 1 + int(1.2 * n_iter))
            if self.tol is None:
                self._warn_if_diverged(stream, chunk)
        self._keep(stream)
        self.objective_, self.gap_, self.n_iter_ = fit.objective, fit.gap, n_iter
        self.converged_ = fit.status is SolverStatus.CONVERGED
        # With tol=None, a large gap is no reason to warn.
        return replace(fit, status=SolverStatus.CONVERGED) if self.tol is None else fit

    @property
    def _is_new(self) -> bool:
        return not hasattr(self, "_stream")

    def _update(self, X: Any, config: OnlineConfig, targets: Sequence[Any], weights: Any) -> None:
        if not self._is_new and config.identity != self._stream.config.identity:
            raise InputError(
                "loss, optimizer, average and fit_intercept cannot change between calls to "
                "partial_fit: set them back, or start again with fit or a new estimator."
            )
        with self._numerics(X):
            chunk = Chunk(X, targets, weights)
            stream = self._new_stream(config, chunk) if self._is_new else self._stream
            stream = stream.with_chunk(config, chunk)
            stream.run(chunk, self.shuffle)
            self._warn_if_diverged(stream, chunk)
        self._keep(stream)
        self.n_iter_ = 1
        for name in ("objective_", "gap_", "converged_"):  # They described the previous model.
            self.__dict__.pop(name, None)

    def _keep(self, stream: Stream) -> None:
        self._stream: Stream = stream
        self.n_steps_ = stream.solvers[0].n_steps
        self.coef_, self.intercept_ = stream.model()
        if stream.config.loss.task == "regression":
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])

    def _warn_if_diverged(self, stream: Stream, chunk: Chunk) -> None:
        if stream.has_diverged(chunk):
            remedy = (
                "Shuffle the stream if its scale drifts, or give it more rows"
                if self.step == "auto"
                else "Lower step, or set step='auto'"
            )
            warn(
                f"{type(self).__name__} has over ten times the loss of a constant on the rows "
                f"it has just learnt from. {remedy}.",
                UnsolvedWarning,
            )
