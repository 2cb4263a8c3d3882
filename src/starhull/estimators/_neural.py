"""Multilayer perceptrons that return the star over their checkpoints."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from starhull._runtime import InputError
from starhull.data import Target, read_values
from starhull.estimators._neural_base import NeuralModel
from starhull.estimators._targets import read_labels
from starhull.graph import Link, chain, probabilities
from starhull.losses import (
    NAMED_LOSSES,
    Log,
    Logistic,
    Loss,
    Softmax,
    Squared,
    has_log_link,
    loss_name,
    loss_names,
    objective_of,
    resolve_loss,
)
from starhull.solvers import NetworkObjective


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


@dataclass(eq=False, repr=False, kw_only=True)
class _RegressionLoss:
    """As the last base class, it makes `loss` the first keyword."""

    loss: str | Loss = "squared_error"


@dataclass(eq=False, repr=False)
class NeuralRegressor(RegressorMixin, NeuralModel, _RegressionLoss):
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
        return has_log_link(self.loss)

    def _resolve_loss(self) -> Loss:
        """The loss of predictions, which mixes the checkpoints."""
        named = {name: NAMED_LOSSES[name] for name in loss_names("means")}
        loss = resolve_loss(self.loss, named)
        if self._has_log_link():
            return loss._objective(0).loss
        if (loss.task, loss.takes, loss.domain) != ("regression", "means", (-np.inf, np.inf)):
            raise InputError(
                f"NeuralRegressor needs a regression loss that takes any real prediction, and "
                f"{loss_name(loss)} is not one. Use one of {', '.join(named)}."
            )
        return loss

    def _objective(self, loss: Loss, y: np.ndarray, weights: np.ndarray) -> NetworkObjective:
        mean = np.average(y, weights=weights)
        if self._has_log_link():
            if mean == 0:
                raise InputError("y is 0 in every row, so it has no logarithm: check the target.")
            return NetworkObjective(loss._objective(0).score_loss, y, weights, np.log([mean]), 1.0)
        if np.ptp(y) == 0:
            return NetworkObjective(loss, y, weights, y[:1], 0.0)
        if isinstance(loss, Squared):
            center, scale = mean, np.sqrt(np.average((y - mean) ** 2, weights=weights))
        else:
            center = float(Target(y, None, weights).best_constant(objective_of(loss, 0)))
            # Robust losses meet outliers, which must not set the scale.
            scale = np.ptp(np.quantile(y, [0.1, 0.9])) / 2.56 or np.mean(abs(y - center))
        return NetworkObjective(loss, y, weights, np.array([center]), scale)
