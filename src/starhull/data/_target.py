"""What the candidates must predict, and how their predictions are judged."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from starhull.losses import Loss


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """`y` holds numbers or, for classification, indices into `classes`.

    Predictions under `floor` are raised to it.
    """

    y: np.ndarray
    loss: Loss
    sample_weight: np.ndarray | None = None
    classes: np.ndarray | None = None
    target_range: tuple[float, float] | None = None
    floor: float = -np.inf

    @property
    def labels(self) -> np.ndarray:
        """The target as the user gave it."""
        return self.y if self.classes is None else self.classes[self.y]

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        return () if self.classes is None or len(self.classes) == 2 else (len(self.classes),)

    def take(self, rows: np.ndarray) -> Self:
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        return replace(self, y=self.y[rows], sample_weight=weights)

    def losses(self, prediction: np.ndarray) -> np.ndarray:
        """Each row's loss; not finite outside the loss's domain."""
        if self.target_range is not None:
            prediction = np.clip(prediction, *self.target_range)
        with np.errstate(all="ignore"):
            return self.loss.value(prediction, self.y)

    def repeat(self, constant: np.ndarray | float) -> np.ndarray:
        """The same prediction for every row."""
        return np.full((len(self.y), *self.row_shape), constant, dtype=np.float64)

    def best_constant(self) -> np.ndarray:
        """The one prediction with the lowest mean loss on these rows."""
        weights = self.weights / self.weights.sum()
        if self.classes is None:
            low, span = self.y.min(), np.ptp(self.y)
            found = minimize_scalar(
                lambda share: weights @ self.losses(self.repeat(low + share * span)),
                bounds=(0, 1),
                options={"xatol": 1e-10},
            )
            return low + found.x * span

        frequencies = np.bincount(self.y, weights, minlength=len(self.classes))
        if self.loss.takes == "probabilities":
            return frequencies if self.row_shape else frequencies[1]
        one_row_a_class = replace(self, y=np.arange(len(self.classes)))
        found = minimize(
            lambda scores: frequencies @ one_row_a_class.losses(one_row_a_class.repeat(scores)),
            np.zeros(self.row_shape or 1),
        )
        return found.x
