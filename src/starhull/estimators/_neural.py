"""Multilayer perceptrons that return the star over their checkpoints."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import ceil, sqrt
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from starhull._runtime import (
    NONNEGATIVE,
    InputError,
    fraction,
    single_threaded_blas,
    warn,
    whole_number,
)
from starhull.convert import Request, converts
from starhull.estimators._checks import SCALE, UnsolvedWarning, check_each, either, read_labels
from starhull.estimators._neural_training import (
    apply_checked,
    fit_scaling,
    hold_out,
    train_until_settled,
)
from starhull.graph import COLUMN_OF_ONES, Concatenate, Mix, Part, chain, identity
from starhull.losses import (
    NAMED_LOSSES,
    SCORE_LOSSES,
    Log,
    Loss,
    Objective,
    Squared,
    Target,
    declared_objective,
    has_log_link,
    loss_name,
    loss_names,
    objective_of,
    read_values,
    read_weights,
    resolve_loss,
)
from starhull.mixing import check_options, loss_for_targets, star
from starhull.solvers import NetworkObjective, NetworkSettings, NetworkTrainer, resolve_optimizer

# Inputs, outputs and gradients are all near 1, so one step suits all data.
_STEPS = {"sgd": 0.1, "momentum": 0.02, "adagrad": 0.05, "rmsprop": 0.004, "adam": 0.01}
_WIDTH_OF_STEPS = 48  # Wider layers take smaller steps.
_MAX_DENSE_CELLS = 2**29
_MAX_SPARSE_COLUMNS = 10_000


@dataclass(eq=False, repr=False)
class NeuralModel(BaseEstimator):
    """Subclasses say what the outputs mean."""

    _auto_request_sample_weight = True  # As scikit-learn's own do, from version 1.10.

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
        for width in self._hidden_widths():
            whole_number(1, expected="layer widths, such as (48, 48)")("hidden", width)
        check_each(
            self,
            learning_rate=either(SCALE, "auto"),
            batch_size=either(whole_number(1), "auto"),
            penalty=NONNEGATIVE,
            validation_fraction=fraction(0.1),
            **dict.fromkeys(("n_restarts", "patience", "max_iter"), whole_number(1)),
        )
        resolve_optimizer(self.optimizer)
        check_options(self.max_models, 0.0)

    def _read(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        """X, y and the weights of the rows that have weight, and those rows' positions."""
        self._check_arguments()
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        n_rows, width = X.shape
        is_large = n_rows * width > _MAX_DENSE_CELLS or width > _MAX_SPARSE_COLUMNS
        if sparse.issparse(X) and is_large:
            raise InputError(
                f"Networks train on dense rows, and this sparse X is {n_rows:,} by {width:,}. "
                "Reduce its columns first, as with TruncatedSVD, or use a linear model."
            )
        weights = read_weights(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights / weights.max()
        rows = np.flatnonzero(weights)
        return (X, y, weights, rows) if weights.all() else (X[rows], y[rows], weights[rows], rows)

    def _settings(self, n_rows: int) -> NetworkSettings:
        if isinstance(self.learning_rate, str):
            widest = max([_WIDTH_OF_STEPS, *self._hidden_widths()])
            rate = _STEPS[self.optimizer] * sqrt(_WIDTH_OF_STEPS / widest)
        else:
            rate = float(self.learning_rate)
        size = min(max(n_rows // 8, 16), 128) if self.batch_size == "auto" else self.batch_size
        return NetworkSettings(
            hidden=tuple(self._hidden_widths()),
            optimizer=self.optimizer,
            learning_rate=rate,
            batch_size=int(size),
            n_restarts=self.n_restarts,
            penalty=self.penalty,
        )

    def _fit(self, X: Any, target: Target, objective: Objective, positions: np.ndarray) -> None:
        """Train, and mix under the objective's loss. `positions` are the rows' in the user's X."""
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        are_labels = target.classes is not None
        rows, held_out = hold_out(target.y, self.validation_fraction, rng, are_labels=are_labels)
        with single_threaded_blas(), np.errstate(all="ignore"):
            scaled = _network_objective(target, objective)
            scaling = fit_scaling(X, rows, rng)
            inputs = apply_checked(Concatenate((scaling, COLUMN_OF_ONES)), X, np.float32)
            trainer = NetworkTrainer(inputs, rows, scaled, self._settings(len(rows)), rng)
            checkpoints, fault = train_until_settled(
                trainer, inputs[held_out], held_out, self.patience, self.max_iter
            )
            predictions = {name: scaled.head(c.outputs.T) for name, c in checkpoints.items()}
        validation = target.take(held_out)
        mixture = star(
            {name: p if are_labels else p[:, 0] for name, p in predictions.items()},
            validation.labels,
            objective.loss,
            validation.weights,
            self.max_models,
            target.classes,
            n_jobs=1,
        )
        # The same rows stopped the training and picked the checkpoints.
        self.mixture_ = replace(mixture, chosen_on="adapted")
        members = tuple(trainer.graph(checkpoints[name].parameters) for name in mixture.members)
        self._part = chain(scaling, Mix(members, mixture.weights))
        self.n_iter_ = ceil(trainer.n_steps / trainer.steps_per_epoch)
        self.held_out_rows_ = positions[held_out]
        if fault:
            warn(f"{type(self).__name__} {fault}", UnsolvedWarning)

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=False)
        return apply_checked(self._part, X)


class NeuralClassifier(ClassifierMixin, NeuralModel):
    """A ReLU network that ships its best checkpoint together with that checkpoint's best partner.

    Several restarts minimise the log loss, with their weights averaged over recent steps. Their
    checkpoints and the best constant are the candidates of `star` on held-out rows. Columns may
    have any scale or offset. A fit that diverges, or is cut short, warns.

    The held-out rows also decide when training stops and which checkpoints are kept. The
    candidates have thus adapted to them, and a bound computed on those rows is only a heuristic.

    Parameters
    ----------
    hidden : int or sequence of int
        The width of each hidden layer.
    optimizer : "adam", "rmsprop", "adagrad", "momentum" or "sgd"
    learning_rate : float or "auto"
        The step on the scaled problem. "auto" depends on the optimiser and the widest layer.
    batch_size : int or "auto"
        "auto" is an eighth of the training rows, kept between 16 and 128.
    penalty : float
        Multiplies a ridge penalty on all weights and a lasso on the first layer's. Both shrink
        with the number of rows, and differ between restarts. 0 turns them off.
    n_restarts : int
    max_models : int or None
        As in `star`: 1 keeps the best checkpoint alone.
    validation_fraction : float
        The share of rows to hold out, up to 10,000 rows. They are never trained on.
    patience : int
        Training stops after this many checkpoints without progress. There is one after each
        epoch, or after 200 steps if that is sooner.
    max_iter : int
        The most epochs.
    random_state : int, RandomState or None
        Draws the held-out rows, the initial weights and the batches.

    Attributes
    ----------
    mixture_ : Mixture
        Candidates are named "constant" or like "restart 0, step 120". Only the members' weights
        are kept. Its risks are optimistic.
    held_out_rows_ : ndarray
        The positions in `X` of the rows that chose the mixture.
    classes_ : ndarray
    n_iter_ : int
        Epochs begun.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(1000, noise=0.1, random_state=0)
    >>> model = NeuralClassifier().fit(X[:500], y[:500])
    >>> model.score(X[500:], y[500:]) > 0.98, len(model.mixture_.members) <= 2
    (True, True)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X`. A row of weight 0 counts as absent."""
        X, y, weights, positions = self._read(X, y, sample_weight)
        classes, labels, _ = read_labels(y, None, None)
        self._fit(X, Target(labels, classes, weights), objective_of(Log(), len(classes)), positions)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability: the weighted average of the members'."""
        # Rounding can carry an average just past 1.
        return np.minimum(self._predict(X), 1.0)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label."""
        likeliest = self._predict(X).argmax(axis=1)
        return self.classes_[likeliest]


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralRegressor(RegressorMixin, NeuralModel):
    """`NeuralClassifier` for a numeric target, which may have any scale or offset.

    The other parameters, the attributes and the caution about held-out rows are the classifier's.

    Parameters
    ----------
    loss : "squared_error", "absolute_error", "huber", "poisson" or starhull.losses.Loss
        Such as `Quantile(0.9)` or `Huber(delta=2)`, in the target's own units. It both trains and
        mixes. With "poisson" a network gives the logarithm of the mean, and means are mixed.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    >>> y = 5e6 + 1e3 * X[:, 0] * X[:, 1]
    >>> NeuralRegressor().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.98
    True
    """

    loss: str | Loss = "squared_error"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = has_log_link(self.loss)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X`. A row of weight 0 counts as absent."""
        objective = self._objective()
        X, y, weights, positions = self._read(X, y, sample_weight)
        y = read_values(y, objective.loss, None)
        if self.loss == "huber":
            objective = objective_of(loss_for_targets(self.loss, y, weights), 0)
        if objective.link == "log" and not y.any():
            raise InputError("y is 0 in every row, so it has no logarithm: check the target.")
        self._fit(X, Target(y, None, weights), objective, positions)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The weighted average of the members' predictions."""
        return self._predict(X)[:, 0]

    def _objective(self) -> Objective:
        named = {name: NAMED_LOSSES[name] for name in loss_names("means") if name in SCORE_LOSSES}
        loss = resolve_loss(self.loss, named)
        if has_log_link(self.loss):
            # Its `loss` takes means, even if the user's takes scores.
            return declared_objective(loss)
        if (loss.task, loss.takes, loss.domain) != ("regression", "means", (-np.inf, np.inf)):
            raise InputError(
                f"NeuralRegressor needs a regression loss that takes any real prediction, and "
                f"{loss_name(loss)} is not one. Use one of {', '.join(named)}."
            )
        return objective_of(loss, 0)


@converts("NeuralClassifier", "NeuralRegressor", package="starhull")
def _to_graph(model: NeuralModel, request: Request) -> Part:
    return model._part


def _network_objective(target: Target, objective: Objective) -> NetworkObjective:
    """Without a link, the loss is trained as it is: `standardize` would round its kinks."""
    y, weights, loss = target.y, target.weights, objective.loss
    if objective.link in ("log", "logit"):
        y, objective, inverse_link = objective.standardize(y, weights)
        offset = objective.initial_scores(y, weights)
        return NetworkObjective(objective.score_loss, y, weights, inverse_link, offset)
    if np.ptp(y) == 0:
        center, scale = y[0], 0.0
    elif isinstance(loss, Squared):
        center = np.average(y, weights=weights)
        scale = np.sqrt(np.average((y - center) ** 2, weights=weights))
    else:
        center = float(target.best_constant(objective))
        # Robust losses meet outliers, which must not set the scale.
        scale = np.ptp(np.quantile(y, [0.1, 0.9])) / 2.56 or np.mean(abs(y - center))
    return NetworkObjective(loss, y, weights, identity(), np.array([center]), scale)
