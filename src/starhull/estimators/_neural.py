"""Multilayer perceptrons that return the star over their checkpoints."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from starhull._runtime import InputError
from starhull.aggregation import read_values
from starhull.data import Target
from starhull.estimators._neural_base import NeuralModel
from starhull.estimators._scores import read_labels
from starhull.graph import Link, chain, probabilities
from starhull.losses import (
    NAMED_LOSSES,
    Log,
    Logistic,
    Loss,
    Poisson,
    PoissonDeviance,
    Softmax,
    Squared,
    loss_name,
    resolve_loss,
)
from starhull.solvers import NetworkObjective

_REGRESSION_LOSSES = {
    name: loss for name, loss in NAMED_LOSSES.items() if loss.task == "regression"
}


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

    def __init__(
        self,
        hidden: int | Sequence[int] = (48, 48),
        *,
        optimizer: str = "adam",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        penalty: float = 1.0,
        n_restarts: int = 3,
        max_models: int | None = 2,
        validation_fraction: float = 0.15,
        patience: int = 8,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.hidden, self.optimizer, self.learning_rate = hidden, optimizer, learning_rate
        self.batch_size, self.penalty, self.n_restarts = batch_size, penalty, n_restarts
        self.max_models, self.validation_fraction = max_models, validation_fraction
        self.patience, self.max_iter, self.random_state = patience, max_iter, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X`. A row of weight 0 counts as absent."""
        X, y, weights, positions = self._read(X, y, sample_weight)
        classes, labels, _ = read_labels(y, None, None)
        scores = np.log(np.bincount(labels, weights))
        if len(classes) == 2:
            objective = NetworkObjective(Logistic(), labels, weights, np.diff(scores), 1.0)
        else:
            objective = NetworkObjective(Softmax(), labels, weights, scores - scores.max(), 1.0)
        self._fit(X, objective, positions, probabilities(len(objective.offset)), Log(), classes)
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

    def __init__(
        self,
        hidden: int | Sequence[int] = (48, 48),
        *,
        loss: str | Loss = "squared_error",
        optimizer: str = "adam",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        penalty: float = 1.0,
        n_restarts: int = 3,
        max_models: int | None = 2,
        validation_fraction: float = 0.15,
        patience: int = 8,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.loss, self.hidden, self.optimizer = loss, hidden, optimizer
        self.learning_rate, self.batch_size, self.penalty = learning_rate, batch_size, penalty
        self.n_restarts, self.max_models, self.patience = n_restarts, max_models, patience
        self.validation_fraction = validation_fraction
        self.max_iter, self.random_state = max_iter, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._has_log_link()
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X`. A row of weight 0 counts as absent."""
        loss = self._resolve_loss()
        X, y, weights, positions = self._read(X, y, sample_weight)
        y = read_values(y, loss, None)
        with np.errstate(all="ignore"):
            objective = self._objective(loss, y, weights)
        self._fit(X, objective, positions, Link("exp") if self._has_log_link() else chain(), loss)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The weighted average of the members' predictions."""
        return self._predict(X)[:, 0]

    def _has_log_link(self) -> bool:
        return self.loss == "poisson" or isinstance(self.loss, Poisson | PoissonDeviance)

    def _resolve_loss(self) -> Loss:
        if self._has_log_link():
            return PoissonDeviance()
        loss = resolve_loss(self.loss, _REGRESSION_LOSSES)
        if (loss.task, loss.takes, loss.domain) != ("regression", "means", (-np.inf, np.inf)):
            raise InputError(
                f"NeuralRegressor needs a regression loss that takes any real prediction, and "
                f"{loss_name(loss)} is not one. Use one of {', '.join(_REGRESSION_LOSSES)}."
            )
        return loss

    def _objective(self, loss: Loss, y: np.ndarray, weights: np.ndarray) -> NetworkObjective:
        mean = np.average(y, weights=weights)
        if self._has_log_link():
            if mean == 0:
                raise InputError("y is 0 in every row, so it has no logarithm: check the target.")
            return NetworkObjective(Poisson(), y, weights, np.log([mean]), 1.0)
        if np.ptp(y) == 0:
            return NetworkObjective(loss, y, weights, y[:1], 0.0)
        if isinstance(loss, Squared):
            center, scale = mean, np.sqrt(np.average((y - mean) ** 2, weights=weights))
        else:
            center = float(Target(y=y, loss=loss, sample_weight=weights).best_constant())
            # Robust losses meet outliers, which must not set the scale.
            scale = np.ptp(np.quantile(y, [0.1, 0.9])) / 2.56 or np.mean(abs(y - center))
        return NetworkObjective(loss, y, weights, np.array([center]), scale)
