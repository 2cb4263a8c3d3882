"""Backpropagation through several ReLU networks of one shape at once, and their objective.

For small networks the overhead of NumPy calls dominates, so each call handles them all. Arrays
are (network, unit, row). Each layer's input ends in a unit fixed at 1, which makes the bias one
more column of the weights.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from starhull._runtime import InputError
from starhull.graph import Part, Rescale, chain
from starhull.losses import Loss


class Architecture:
    """Where each layer lies in a network's flat parameters. `widths` runs from input to output."""

    def __init__(self, widths: Sequence[int]) -> None:
        self.shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise(widths)]
        self._edges = [0, *accumulate(rows * columns for rows, columns in self.shapes)]
        self.size = self._edges[-1]

    def layers(self, parameters: np.ndarray) -> list[np.ndarray]:
        """Views of parameters (..., size) as an array (..., outputs, inputs + 1) a layer."""
        return [
            parameters[..., start:stop].reshape(*parameters.shape[:-1], *shape)
            for (start, stop), shape in zip(pairwise(self._edges), self.shapes, strict=True)
        ]

    def initial(self, n_networks: int, rng: np.random.Generator) -> np.ndarray:
        """Weights of variance 2 / inputs, which carry a signal's size through ReLUs (He, 2015).

        The first layer starts smaller, so that less of its noise survives a short fit, and with
        random biases that spread out the ReLUs' thresholds. The last starts near zero, so a fit
        starts near the constant.
        """
        parameters = np.zeros((n_networks, self.size), np.float32)
        layers = self.layers(parameters)
        for layer in layers:
            weights = layer[..., :-1]
            weights[:] = rng.normal(0, np.sqrt(2 / weights.shape[-1]), weights.shape)
        layers[0] *= 0.5
        layers[0][..., -1] = rng.normal(0, 0.3, layers[0].shape[:-1])
        layers[-1] *= 0.1
        return parameters


class Passes:
    """The forward and backward passes over `parameters`, which the caller changes in place."""

    def __init__(self, architecture: Architecture, parameters: np.ndarray, n_rows: int) -> None:
        self._layers = architecture.layers(parameters)
        self._gradient = np.zeros_like(parameters)
        self._layer_gradients = architecture.layers(self._gradient)
        self._activations = [
            np.ones((len(parameters), inputs, n_rows), parameters.dtype)
            for _, inputs in architecture.shapes[1:]
        ]
        # NumPy takes a maximum five times as fast with an array of zeros as with the number 0.
        self._zeros = [np.zeros_like(activation[0]) for activation in self._activations]

    def forward(self, rows: np.ndarray) -> np.ndarray:
        """The outputs for rows of shape (n_rows, inputs + 1), whose last column is 1."""
        signal = rows.T
        for layer, activation, zeros in zip(
            self._layers, self._activations, self._zeros, strict=False
        ):
            np.matmul(layer, signal, out=activation[:, :-1])
            signal = np.maximum(activation, zeros, out=activation)
        return self._layers[-1] @ signal

    def backward(self, rows: np.ndarray, grads: np.ndarray) -> np.ndarray:
        """The gradient in the parameters, from that in the outputs of the last `forward`."""
        for index in range(len(self._activations), 0, -1):
            activation = self._activations[index - 1]
            np.matmul(grads, activation.mT, out=self._layer_gradients[index])
            weights = self._layers[index][..., :-1].mT
            # NumPy does not use BLAS for an outer product, so broadcasting is faster.
            grads = weights * grads if grads.shape[1] == 1 else weights @ grads
            grads *= activation[:, :-1] > 0
        np.matmul(grads, rows, out=self._layer_gradients[0])
        return self._gradient


class NetworkObjective:
    """The weighted loss of the scores `offset + scale * output`, divided by a typical gradient.

    The loss sees `y` as it is given, so a Huber threshold keeps its meaning. The network sees
    outputs and gradients of about 1. `offset` holds the best constant scores, and outputs have
    shape (network, score, row). `head` turns one network's outputs into predictions.
    """

    def __init__(
        self,
        loss: Loss,
        y: np.ndarray,
        weights: np.ndarray,
        inverse_link: Part,
        offset: np.ndarray,
        scale: float = 1.0,
    ) -> None:
        self.offset, self._scale = offset, np.float64(scale)
        self.head = chain(Rescale(np.full(len(offset), self._scale), offset), inverse_link)
        self._loss, self._y, self._weights = loss, y, weights / weights.mean()
        self._loss_scale = 1.0
        every_row, zeros = np.arange(len(y)), np.zeros((1, len(offset), len(y)))
        if loss.task == "regression":
            grads = loss.gradient(*self._stacked(zeros, every_row))
            self._loss_scale = scale * np.sqrt(np.average(grads**2, weights=weights)) or 1.0
        self.constant_losses = self.losses(zeros, every_row)[0]
        if not np.isfinite(self._loss_scale + self.constant_losses.sum()):
            raise InputError("y is so large that its loss overflows: rescale it.")

    def losses(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each network's weighted loss on each of these rows."""
        values = self._loss.value(*self._stacked(outputs, rows))
        return values.reshape(len(outputs), -1) * (self._weights[rows] / self._loss_scale)

    def gradients(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The gradient, in the outputs, of the mean of `losses` over the rows."""
        grads = self._loss.gradient(*self._stacked(outputs, rows))
        factors = self._weights[rows] * (self._scale / self._loss_scale / len(rows))
        grads = grads.reshape(len(outputs), len(rows), -1).mT * factors
        return grads.astype(outputs.dtype, order="C")

    def _stacked(self, outputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores and targets of all the networks, end to end, as a loss takes them."""
        scores = ((outputs * self._scale).mT + self.offset).reshape(-1, len(self.offset))
        y = np.concatenate([self._y[rows]] * len(outputs))
        return scores[:, 0] if len(self.offset) == 1 else scores, y
