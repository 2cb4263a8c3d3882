"""Candidates' predictions as one dense array, with the loss's constants on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.losses import Constants, Interval, Loss, Modulus
from starhull.mixing import match_target, read_candidates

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
