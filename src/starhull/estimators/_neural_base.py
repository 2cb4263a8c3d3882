"""What the neural classifier and regressor share: training, and the star over checkpoints."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import sqrt
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from starhull._runtime import InputError, single_threaded_blas, warn
from starhull.aggregation import check_options, star
from starhull.data import read_weights
from starhull.estimators._arguments import check_rules, is_from
from starhull.estimators._linear_base import UnsolvedWarning
from starhull.estimators._neural_rows import apply_checked, fit_scaling, hold_out
from starhull.graph import COLUMN_OF_ONES, Concatenate, Mix, Part, Rescale, chain, relu_network
from starhull.losses import Loss
from starhull.optimize import resolve_optimizer
from starhull.solvers import Architecture, NetworkObjective, Schedule, Training, train

# Inputs, outputs and gradients are all near 1, so one step suits all data.
_STEPS = {"sgd": 0.1, "momentum": 0.02, "adagrad": 0.05, "rmsprop": 0.004, "adam": 0.01}
_WIDTH_OF_STEPS = 48  # Wider layers take smaller steps.
_MAX_DENSE_CELLS = 2**29
_MAX_SPARSE_COLUMNS = 10_000


@dataclass(eq=False, repr=False)
class NeuralModel(BaseEstimator):
    """Subclasses say what the outputs mean."""

    hidden: int | Sequence[int] = (48, 48)
    _: KW_ONLY
    optimizer: str = "adam"
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    penalty: float = 1.0
    n_restarts: int = 3
    max_models: int | None = 2
    validation_fraction: float = 0.15
    patience: int = 8
    max_iter: int = 1000
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_part")

    def _hidden_widths(self) -> list[Any]:
        return np.ravel(np.array(self.hidden, dtype=object)).tolist()

    def _check_arguments(self) -> None:
        def is_count(value: Any) -> bool:
            return is_from(value, 1, Integral)

        rate, size, share = self.learning_rate, self.batch_size, self.validation_fraction
        rules = (
            ("hidden", all(map(is_count, self._hidden_widths())), "layer widths, such as (48, 48)"),
            ("learning_rate", rate == "auto" or is_from(rate, 1e-100), "'auto' or positive"),
            ("batch_size", size == "auto" or is_count(size), "'auto' or a whole number from 1"),
            ("penalty", is_from(self.penalty, 0), "a number from 0"),
            ("validation_fraction", is_from(share, 0) and 0 < share < 1, "between 0 and 1"),
            ("n_restarts", is_count(self.n_restarts), "a whole number from 1"),
            ("patience", is_count(self.patience), "a whole number from 1"),
            ("max_iter", is_count(self.max_iter), "a whole number from 1"),
        )
        check_rules(self, rules)
        resolve_optimizer(self.optimizer)
        check_options(self.max_models, 0.0)

    def _read(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        """X, y and the weights of the rows that have weight, and those rows' positions."""
        self._check_arguments()
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        n_rows, width = X.shape
        if sparse.issparse(X) and (
            n_rows * width > _MAX_DENSE_CELLS or width > _MAX_SPARSE_COLUMNS
        ):
            raise InputError(
                f"Networks train on dense rows, and this sparse X is {n_rows:,} by {width:,}. "
                "Reduce its columns first, as with TruncatedSVD, or use a linear model."
            )
        weights = read_weights(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights / weights.max()
        kept = np.flatnonzero(weights)
        return (X, y, weights, kept) if weights.all() else (X[kept], y[kept], weights[kept], kept)

    def _schedule(self, n_rows: int) -> Schedule:
        if isinstance(self.learning_rate, str):
            widest = max([_WIDTH_OF_STEPS, *self._hidden_widths()])
            step = _STEPS[self.optimizer] * sqrt(_WIDTH_OF_STEPS / widest)
        else:
            step = float(self.learning_rate)
        size = self.batch_size
        return Schedule(
            optimizer=resolve_optimizer(self.optimizer),
            step=step,
            batch_size=min(
                n_rows, min(max(n_rows // 8, 16), 128) if isinstance(size, str) else size
            ),
            n_restarts=self.n_restarts,
            penalty=self.penalty,
            patience=self.patience,
            max_epochs=self.max_iter,
        )

    def _fit(
        self,
        X: Any,
        objective: NetworkObjective,
        positions: np.ndarray,
        link: Part,
        loss: Loss,
        classes: np.ndarray | None = None,
    ) -> None:
        """Train, and mix under the loss `loss`. `link` turns scores into predictions."""
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        y, n_scores = objective.y, len(objective.offset)
        rows, held_out = hold_out(y, self.validation_fraction, rng, are_labels=is_classifier(self))
        architecture = Architecture([X.shape[1], *self._hidden_widths(), n_scores])
        schedule = self._schedule(len(rows))
        head = chain(Rescale(np.full(n_scores, objective.scale), objective.offset), link)
        with single_threaded_blas(), np.errstate(all="ignore"):
            scaling = fit_scaling(X, rows, rng)
            inputs = apply_checked(Concatenate((scaling, COLUMN_OF_ONES)), X, np.float32)
            training = train(architecture, inputs, objective, (rows, held_out), schedule, rng)
            zeros = np.zeros(architecture.size), np.zeros((n_scores, len(held_out)))
            candidates = {"constant": zeros} | {
                f"restart {restart}, step {point.step}": (point.parameters, point.outputs)
                for restart, checkpoints in enumerate(training.checkpoints)
                for point in checkpoints
            }
            predictions = {name: head(outputs.T) for name, (_, outputs) in candidates.items()}
        mixture = star(
            {name: p[:, 0] if classes is None else p for name, p in predictions.items()},
            y[held_out] if classes is None else classes[y[held_out]],
            loss,
            objective.weights[held_out],
            self.max_models,
            classes,
            n_jobs=1,
        )
        # The same rows stopped the training and picked the checkpoints.
        self.mixture_ = replace(mixture, chosen_on="adapted")
        members = tuple(
            chain(relu_network(architecture.layers(candidates[name][0])), head)
            for name in self.mixture_.members
        )
        self._part = chain(scaling, Mix(members, self.mixture_.weights))
        self.n_iter_, self.held_out_rows_ = training.n_epochs, positions[held_out]
        self._warn_if_unsound(training, schedule)

    def _warn_if_unsound(self, training: Training, schedule: Schedule) -> None:
        if training.n_diverged:
            fault = (
                f"diverged in {training.n_diverged} of {self.n_restarts} restarts, whose later "
                f"checkpoints were left out. Set learning_rate under {schedule.step:.3g}."
            )
        elif training.was_improving:
            fault = f"reached max_iter={self.max_iter} before its held-out loss settled. Raise it."
        else:
            return
        warn(f"{type(self).__name__} {fault}", UnsolvedWarning)

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=False)
        return apply_checked(self._part, X)
