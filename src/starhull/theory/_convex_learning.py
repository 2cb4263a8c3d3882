"""Learning a convex problem: stability, bounded or measured, and the rows that suffice."""

from dataclasses import dataclass
from math import ceil, inf, sqrt
from typing import Any, Literal

import numpy as np

from starhull._runtime import (
    NONNEGATIVE,
    ONE_OR_MORE,
    POSITIVE,
    POSITIVE_OR_INFINITE,
    TWO_OR_MORE,
    InputError,
)
from starhull.losses import Loss, loss_name, read_target, resolve_loss
from starhull.solvers import LipschitzStep, SmoothStep
from starhull.tables import count_rows, take_rows


def _check_regularity(lipschitz: float, smoothness: float) -> None:
    """At least one of the two constants must be known; infinity stands for unknown."""
    if lipschitz == smoothness == inf:
        raise InputError(
            "Give a finite lipschitz or smoothness constant: a convex loss with neither may not "
            "be learnable from any number of rows."
        )
    POSITIVE_OR_INFINITE.require(lipschitz=lipschitz, smoothness=smoothness)


def stability_bound(
    lam: float,
    n_rows: int,
    *,
    lipschitz: float = inf,
    smoothness: float = inf,
    training_risk: float = 1.0,
    printed: bool = False,
) -> float:
    """A bound on the expected generalisation gap of the minimiser of mean loss + lam |w|^2.

    `lam` is half of starhull's alpha. The bound is rho^2 / (lam n) for a convex, Lipschitz loss.
    For a smooth, nonnegative one it is (2s + s^2) `training_risk`, where s = beta / (lam n); the
    loss at w = 0 bounds that expected training risk. Given both constants, it is the smaller.

    These constants are starhull's. `printed` gives the textbook's: 2 rho^2 / (lam n), and
    48 s `training_risk` if s <= 1/2.

    Examples
    --------
    >>> stability_bound(0.01, 1000, lipschitz=1)
    0.1
    """
    POSITIVE.require(lam=lam)
    ONE_OR_MORE.require(n_rows=n_rows)
    NONNEGATIVE.require(training_risk=training_risk)
    _check_regularity(lipschitz, smoothness)
    bound, s = (2 if printed else 1) * lipschitz**2 / (lam * n_rows), smoothness / (lam * n_rows)
    if s <= 0.5 or (s < inf and not printed):
        return min(bound, (48 if printed else 2 + s) * s * training_risk)
    return bound


@dataclass(frozen=True)
class Tradeoff:
    """Two terms whose `total` bounds the expected excess risk.

    Attributes
    ----------
    fitting : float
        lam radius^2, which grows with the penalty.
    stability : float
        `stability_bound`, which falls with it.
    total : float
    """

    fitting: float
    stability: float
    total: float


def tradeoff(
    lam: float,
    n_rows: int,
    radius: float,
    *,
    lipschitz: float = inf,
    smoothness: float = inf,
    loss_at_zero: float = 1.0,
    printed: bool = False,
) -> Tradeoff:
    """What the penalty lam |w|^2 costs and buys, against the best w with |w| <= radius.

    The arguments are those of `stability_bound` and `plan`.

    Examples
    --------
    >>> tradeoff(0.25, 8, radius=1, lipschitz=1)
    Tradeoff(fitting=0.25, stability=0.5, total=0.75)
    """
    POSITIVE.require(radius=radius)
    NONNEGATIVE.require(loss_at_zero=loss_at_zero)
    constants = {"lipschitz": lipschitz, "smoothness": smoothness, "training_risk": loss_at_zero}
    stability = stability_bound(lam, n_rows, printed=printed, **constants)
    return Tradeoff(lam * radius**2, stability, lam * radius**2 + stability)


@dataclass(frozen=True)
class Stability:
    """Two estimates of one expectation. Their Monte Carlo errors take the table as given.

    Attributes
    ----------
    replace_one, replace_one_error : float
        The mean rise in a row's loss when another row replaces it in training.
    gap, gap_error : float
        The mean loss on unseen rows minus that on training rows.
    training_risk : float
    """

    replace_one: float
    replace_one_error: float
    gap: float
    gap_error: float
    training_risk: float


def measure_stability(
    estimator: Any,
    X: Any,
    y: Any,
    loss: str | Loss,
    *,
    n_rows: int | None = None,
    n_trials: int = 100,
    random_state: Any = 0,
) -> Stability:
    """Measure an estimator's replace-one stability, and the generalisation gap that it equals.

    Each trial draws `n_rows` rows and fits a copy of the estimator twice: to them, and with one
    of them replaced by an unseen row.

    Parameters
    ----------
    estimator : object with scikit-learn's `fit`
        It needs `predict_proba` for a loss of probabilities, `decision_function` for a loss of
        class scores, and otherwise `predict`. Fix its seed, or its noise adds to the error.
    X, y : the rows to draw from
    loss : str or starhull.losses.Loss
        As for `star`, so the squared error is not halved.
    n_rows : int, optional
        The size of a training sample. By default, half of the rows.
    n_trials : int
    random_state : int, Generator or None

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = np.random.default_rng(0).normal(size=(2, 60, 1))
    >>> risks = measure_stability(DecisionTreeRegressor(), X, y[:, 0], "squared_error", n_trials=20)
    >>> risks.training_risk, risks.replace_one > 1
    (0.0, True)
    """
    # scikit-learn is slow to import, and nothing else here needs it.
    from sklearn.base import clone
    from sklearn.utils import indexable

    loss, y = resolve_loss(loss), np.asarray(y)
    n_available = count_rows(X)
    if y.shape != (n_available,):
        raise InputError(f"y has shape {y.shape}: give one value for each of {n_available} rows.")
    n_rows = n_available // 2 if n_rows is None else n_rows
    ONE_OR_MORE.require(n_rows=n_rows)
    TWO_OR_MORE.require(n_trials=n_trials)
    if n_rows >= n_available:
        raise InputError(
            f"n_rows must be under the {n_available} rows given, to leave some unseen."
        )
    (X,) = indexable(X)
    target = read_target(y, loss)

    def losses(trained_on: np.ndarray, scored_on: np.ndarray) -> np.ndarray:
        model = clone(estimator, safe=False)
        model.fit(take_rows(X, trained_on), y[trained_on])
        predictions = _predict(model, take_rows(X, scored_on), loss, target.classes)
        return loss.value(predictions, target.y[scored_on])

    rng, n_rows, trials = np.random.default_rng(random_state), int(n_rows), []
    for _ in range(int(n_trials)):
        drawn = rng.choice(n_available, min(n_available, 2 * n_rows + 1000), replace=False)
        training, replaced = drawn[:n_rows], rng.integers(n_rows)
        before, other = losses(training, drawn), training.copy()
        other[replaced] = drawn[n_rows]
        rise = losses(other, training[[replaced]])[0] - before[replaced]
        training_risk = before[:n_rows].mean()
        trials.append((rise, before[n_rows:].mean() - training_risk, training_risk))
    means = np.mean(trials, axis=0).tolist()
    errors = (np.std(trials, axis=0, ddof=1) / sqrt(n_trials)).tolist()
    return Stability(means[0], errors[0], means[1], errors[1], means[2])


def _predict(model: Any, X: Any, loss: Loss, classes: np.ndarray | None) -> np.ndarray:
    """The model's predictions in the form that the loss takes."""
    if classes is None:
        means = np.asarray(model.predict(X), dtype=np.float64).reshape(-1)
        return np.log(means) if loss.takes == "scores" else means
    method = "predict_proba" if loss.takes == "probabilities" else "decision_function"
    if not hasattr(model, method):
        raise InputError(
            f"The loss {loss_name(loss)} needs {method}, which {type(model).__name__} lacks: "
            "choose another loss."
        )
    outputs = np.asarray(getattr(model, method)(X), dtype=np.float64)
    if loss.takes == "probabilities":
        # A class that the sample missed has probability 0.
        probabilities = np.zeros((len(outputs), len(classes)))
        probabilities[:, np.searchsorted(classes, model.classes_)] = outputs
        return probabilities
    if len(model.classes_) < len(classes):
        raise InputError("A training sample missed a class, which has no score: raise n_rows.")
    if not (loss.binary if outputs.ndim == 1 else loss.multiclass):
        raise InputError(f"{loss_name(loss)} does not take {len(classes)} classes: use log_loss.")
    return outputs


@dataclass(frozen=True)
class Plan:
    """One way to bring the expected excess risk down to the target.

    Attributes
    ----------
    method : "rlm" or "sgd"
        Regularised loss minimisation, unconstrained; or one pass of stochastic gradient descent
        from 0, with one fresh row a step, that returns the mean of its points.
    assumes : "lipschitz" or "smooth"
    n_rows : int
    lam, alpha : float or None
        RLM's penalty, as lam |w|^2 and as starhull's (alpha / 2) |w|^2.
    step : float or None
        SGD's constant step.
    """

    method: Literal["rlm", "sgd"]
    assumes: Literal["lipschitz", "smooth"]
    n_rows: int
    lam: float | None = None
    alpha: float | None = None
    step: float | None = None


def plan(
    excess: float,
    radius: float,
    *,
    lipschitz: float = inf,
    smoothness: float = inf,
    loss_at_zero: float = 1.0,
) -> list[Plan]:
    """The rows that suffice for E risk <= the least risk over |w| <= radius, plus `excess`.

    The loss must be convex in w, with these constants for every w. A smooth loss must also be
    nonnegative, and at most `loss_at_zero` at w = 0. With B the radius and eps the excess:

    ========= ========================= ========================
    loss      RLM                       SGD
    ========= ========================= ========================
    Lipschitz 8 rho^2 B^2 / eps^2       rho^2 B^2 / eps^2
    smooth    150 beta C B^2 / eps^2    12 beta C B^2 / eps^2
    ========= ========================= ========================

    The textbook takes C = 1. Its extension to C = max(loss_at_zero, eps), by rescaling the loss,
    is starhull's. These are worst cases, and in expectation: real problems often need far fewer.

    Returns
    -------
    list of Plan
        Two for each finite constant, with the fewest rows first.

    Examples
    --------
    >>> sgd, rlm = plan(0.1, radius=2, lipschitz=1)
    >>> sgd.n_rows, sgd.step, rlm.n_rows, round(rlm.alpha, 6)
    (400, 0.1, 3200, 0.025)
    """
    POSITIVE.require(excess=excess, radius=radius)
    NONNEGATIVE.require(loss_at_zero=loss_at_zero)
    _check_regularity(lipschitz, smoothness)
    plans, ratio = [], radius / excess
    if lipschitz < inf:
        size = lipschitz * lipschitz * ratio * ratio
        n_steps, n_rows = _round_up(size), _round_up(8 * size)
        lam = lipschitz / radius * sqrt(2 / n_rows)
        step = LipschitzStep(lipschitz, radius, n_steps)(1)
        plans.append(Plan("sgd", "lipschitz", n_steps, step=step))
        plans.append(Plan("rlm", "lipschitz", n_rows, lam=lam, alpha=2 * lam))
    if smoothness < inf:
        start = max(loss_at_zero, excess)
        size, lam = smoothness * start * ratio * ratio, excess / 3 / radius / radius
        step = SmoothStep(smoothness, excess / start)(1)
        plans.append(Plan("sgd", "smooth", _round_up(12 * size), step=step))
        plans.append(Plan("rlm", "smooth", _round_up(150 * size), lam=lam, alpha=2 * lam))
    return sorted(plans, key=lambda each: each.n_rows)


def _round_up(n_rows: float) -> int:
    if not 1e-100 < n_rows < 1e100:
        raise InputError("These constants put the rows beyond 1e100, or 1e-100: check their units.")
    # Rounding in the last digits must not cost a row.
    return ceil(n_rows * (1 - 1e-14))
