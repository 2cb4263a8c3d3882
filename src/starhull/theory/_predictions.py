"""Measurements on candidates' predictions: the star's margin, and the price of a surrogate."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.losses import (
    SCORE_LOSSES,
    Constants,
    Interval,
    Loss,
    Modulus,
    finite_numbers,
    loss_name,
    resolve_loss,
)
from starhull.mixing import Mixture, match_target, read_candidates

_BLOCK = 2**20


@dataclass(frozen=True)
class Predictions:
    """`values` has shape (M, n) or (M, n, k). `weights` is None or has mean 1."""

    values: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    labels: list[Any]
    loss: Loss
    constants: Constants

    def losses(self, points: np.ndarray) -> np.ndarray:
        """Each row's loss under each of several predictors: shape (len(points), n)."""
        rows = points.reshape(-1, *points.shape[2:])
        return self.loss.value(rows, np.tile(self.y, len(points))).reshape(len(points), -1)

    def mixtures(self, n_steps: int) -> Iterator[np.ndarray]:
        """The candidates, then their pairs mixed with weights i / n_steps, in blocks."""
        yield self.values
        firsts, seconds = np.triu_indices(len(self.values), 1)
        count, size = len(firsts) * (n_steps - 1), max(16, _BLOCK // self.values[0].size)
        for start in range(0, count, size):
            pairs, steps = np.divmod(np.arange(start, min(count, start + size)), n_steps - 1)
            t = ((steps + 1) / n_steps).reshape(-1, *[1] * (self.values.ndim - 1))
            yield (1 - t) * self.values[firsts[pairs]] + t * self.values[seconds[pairs]]

    def modulus(self, override: Modulus | None) -> Modulus:
        if override is None and not self.constants.moduli:
            raise InputError(
                "This loss declares no modulus on these ranges, so it has no fast rate. If you "
                "know one, give it in modulus=; check_loss can test it."
            )
        return override or self.constants.moduli[0]


def read_predictions(
    predictions: Any,
    y: Any,
    loss: Loss,
    classes: Any = None,
    target_range: Interval | None = None,
    sample_weight: Any = None,
) -> Predictions:
    """Read them as `star` does. Where no range is declared, the observed one stands in."""
    candidates = read_candidates(predictions)
    target, target_range = match_target(y, candidates, loss, sample_weight, classes, target_range)
    arrays = candidates.arrays
    if isinstance(predictions, dict | list | tuple) or candidates.names is not None:
        values = np.array(arrays, dtype=np.float64)
    else:
        values = np.array(arrays[0].swapaxes(0, 1), dtype=np.float64, order="C")
    if values.ndim == 3 and values.shape[2] <= (2 if loss.takes == "probabilities" else 1):
        values = values[:, :, -1]  # The constants for two classes are those of one number.
    if not (np.isfinite(values) & (values >= loss.domain[0]) & (values <= loss.domain[1])).all():
        raise InputError(
            f"The predictions must be finite and within {loss.domain}: leave out any candidate "
            "that failed."
        )
    if target_range is not None:
        values = values.clip(*target_range)
        constants = loss.constants(target_range)
    else:
        constants = loss.constants(
            None if loss.takes == "probabilities" else span(values),
            span(target.y) if loss.task == "regression" else None,
            max(2, candidates.n_columns),
        )
    return Predictions(values, target.y, target.sample_weight, candidates.labels, loss, constants)


def span(values: np.ndarray) -> Interval:
    """The least and greatest value, as an interval that is never empty."""
    low, high = float(values.min()), float(values.max())
    return low, max(high, low + 1e-12 * max(1.0, abs(low)))


def distances(differences: np.ndarray) -> np.ndarray:
    """Each row's Euclidean length, for differences of shape (m, n) or (m, n, k)."""
    return abs(differences) if differences.ndim == 2 else np.linalg.norm(differences, axis=2)


@dataclass(frozen=True, eq=False)
class Margin:
    """How far each candidate's risk lies above the mixture's, and how far it must.

    Attributes
    ----------
    candidates : list
        Names or indices, without any candidate that `star` left out.
    gaps : ndarray
        Each candidate's mean loss minus the mixture's.
    required : ndarray
        The mean of mu(d / 3), where d is the candidate's distance from the mixture on a row.
    ratio : float
        The least constant that could replace the 3 on these rows.
    holds : bool
        Whether every gap is at least what is required, up to rounding.
    """

    candidates: list[Any]
    gaps: np.ndarray
    required: np.ndarray
    ratio: float
    holds: bool


def margin(
    mix: Mixture,
    predictions: Any,
    y: Any,
    *,
    modulus: Modulus | None = None,
    sample_weight: Any = None,
) -> Margin:
    """Measure the star's margin: R_n(f) - R_n(star) >= E_n mu(d(f, star) / 3) for every f.

    This is Proposition 4. It holds for a star of two on the rows that chose it. Plain selection
    has no such margin, which is why its rate is slower.

    Parameters
    ----------
    mix : Mixture
    predictions, y, sample_weight
        As they were given to `star`.
    modulus : Modulus, optional
        By default, the first of the loss's `constants().moduli`.

    Examples
    --------
    >>> from starhull import star
    >>> predictions, y = np.array([[1.0, -1.0], [1.0, -1.0]]), [0.0, 0.0]
    >>> measured = margin(star(predictions, y, "squared_error"), predictions, y)
    >>> measured.holds, round(measured.ratio, 3)
    (True, 1.0)
    >>> margin(star(predictions, y, "squared_error", max_models=1), predictions, y).holds
    False
    """
    every = range(len(mix.risks)) if mix.names is None else mix.names
    labels = [label for label, risk in zip(every, mix.risks, strict=True) if np.isfinite(risk)]
    columns = {label: mix.alone(label).combine(predictions) for label in labels}
    sample = read_predictions(columns, y, mix.loss, mix.classes, mix.target_range, sample_weight)
    modulus = sample.modulus(modulus)
    members = sample.values[[labels.index(member) for member in mix.members]]
    mixed = np.tensordot(mix.weights, members, axes=1)[None]
    losses = sample.losses(sample.values)
    excesses = losses - sample.losses(mixed)
    apart = distances(excesses if modulus.distance == "loss" else sample.values - mixed)
    gaps = np.average(excesses, axis=1, weights=sample.weights)
    required = np.average(modulus(apart / 3), axis=1, weights=sample.weights)
    # The line search and the sums both round.
    allowed = gaps + 1e-10 * abs(losses).mean(axis=1) + np.finfo(float).tiny
    worst = float(np.max(required / allowed)) if (allowed > 0).all() else np.inf
    return Margin(labels, gaps, required, 3 * worst ** (1 / modulus.power), worst <= 1)


@dataclass(frozen=True)
class Decomposition:
    """error <= approximation + optimization + estimation, on the given rows.

    Attributes
    ----------
    error : float
        The model's error rate. A score of 0 counts as an error.
    approximation : float
        The least error rate in the class.
    optimization : float
        The least surrogate risk in the class, minus `approximation`: the price of convexity.
    estimation : float
        The model's surrogate risk minus the least in the class.
    """

    error: float
    approximation: float
    optimization: float
    estimation: float


def surrogate_decomposition(
    scores: Any,
    candidates: Any,
    y: Any,
    loss: str | Loss = "hinge",
    *,
    classes: Any = None,
    sample_weight: Any = None,
) -> Decomposition:
    """Split the surrogate's bound on a binary classifier's error rate into its three causes.

    Parameters
    ----------
    scores : array of shape (n,)
        The model's scores for the second class.
    candidates : array of shape (n, M), data frame, list or mapping
        The scores of the class's members, such as a grid of weights.
    y, classes, sample_weight
        As for `star`. Test rows estimate the true risks; so do a known distribution's points and
        weights.
    loss : "hinge", "squared_hinge", "log_loss" or a loss of the margin
        It is divided by its value at 0, which puts it above the 0-1 loss.

    Examples
    --------
    >>> x = np.array([-1.0, 1.0, 1.0, 1.0])
    >>> surrogate_decomposition(x / 2, np.outer(x, [-1, 0.5, 1]), [0, 1, 1, 0])
    Decomposition(error=0.25, approximation=0.25, optimization=0.25, estimation=0.25)
    """
    loss = resolve_loss(loss, SCORE_LOSSES)
    if (loss.task, loss.takes, loss.binary) != ("classification", "scores", True):
        raise InputError(
            f"{loss_name(loss)} is not a loss of the margin: use hinge, squared_hinge or log_loss."
        )
    sample = read_predictions(candidates, y, loss, classes, sample_weight=sample_weight)
    scores = finite_numbers(scores, "scores")
    if scores.shape != sample.y.shape:
        raise InputError(f"scores has shape {scores.shape}: give one for each row of y.")
    points = np.vstack([scores, sample.values])
    surrogates = sample.losses(points) / sample.losses(np.zeros((1, len(scores))))
    risks = np.average(surrogates, axis=1, weights=sample.weights).tolist()
    mistakes = points * (2 * sample.y - 1) <= 0
    errors = np.average(mistakes, axis=1, weights=sample.weights).tolist()
    min_error, min_risk = min(errors[1:]), min(risks[1:])
    return Decomposition(errors[0], min_error, min_risk - min_error, risks[0] - min_risk)
