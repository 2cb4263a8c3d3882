"""What a network's outputs mean, and the loss that trains them, free of the target's units."""

import numpy as np

from starhull._runtime import InputError
from starhull.losses import Loss


class NetworkObjective:
    """The weighted loss of the scores `offset + scale * output`, divided by a typical gradient.

    The loss sees the target in its own units, so a Huber threshold keeps its meaning. The
    network sees outputs and gradients of about 1. `offset` holds the best constant scores, and
    outputs have shape (network, score, row).
    """

    def __init__(
        self, loss: Loss, y: np.ndarray, weights: np.ndarray, offset: np.ndarray, scale: float
    ) -> None:
        self.offset, self.scale = offset, np.float64(scale)
        self._loss, self.y, self.weights = loss, y, weights / weights.mean()
        self._loss_scale = 1.0
        every_row, zeros = np.arange(len(y)), np.zeros((1, len(offset), len(y)))
        if loss.task == "regression":
            grads = loss.gradient(self.scores(zeros)[0], y)
            self._loss_scale = scale * np.sqrt(np.average(grads**2, weights=weights)) or 1.0
        self.constant_losses = self.losses(zeros, every_row)[0]
        if not np.isfinite(self._loss_scale + self.constant_losses.sum()):
            raise InputError("y is so large that its loss overflows: rescale it.")

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """In float64, of shape (network, row), or (network, row, score) for several scores."""
        scores = (outputs * self.scale).mT + self.offset
        return scores[..., 0] if len(self.offset) == 1 else scores

    def losses(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each network's weighted loss on each of these rows."""
        values = self._loss.value(*self._stacked(outputs, rows))
        return values.reshape(len(outputs), -1) * (self.weights[rows] / self._loss_scale)

    def gradients(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The gradient, in the outputs, of the mean of `losses` over the rows."""
        grads = self._loss.gradient(*self._stacked(outputs, rows))
        factors = self.weights[rows] * (self.scale / self._loss_scale / len(rows))
        grads = grads.reshape(len(outputs), len(rows), -1).mT * factors
        return grads.astype(outputs.dtype, order="C")

    def _stacked(self, outputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores and targets of all the networks, end to end, as a loss takes them."""
        scores = self.scores(outputs)
        return scores.reshape(-1, *scores.shape[2:]), np.concatenate([self.y[rows]] * len(scores))
