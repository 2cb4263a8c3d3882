"""What is to be predicted, and how each row counts."""

from dataclasses import dataclass, replace

import numpy as np

from starhull.losses._base import Loss
from starhull.losses._objective import Objective

_PER_ROW = ("y", "sample_weight", "groups", "time", "offset", "exposure")


@dataclass(frozen=True, eq=False)
class Target:
    """Every array but `classes` has an entry for each row.

    Attributes
    ----------
    y : ndarray
        Numbers or, for classification, indices into `classes`.
    groups : ndarray or None
        Rows with the same value depend on each other, so they stay in the same fold.
    time : ndarray or None
        Orders the rows, so that a model is validated on later rows than it was trained on.
    offset : ndarray or None
        A known term of each row's score, such as log(exposure). Predictions need it too.
    exposure : ndarray or None
        A known positive factor of each row's mean. Unlike an offset, it works for any learner.
    """

    y: np.ndarray
    classes: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    offset: np.ndarray | None = None
    exposure: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        """0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def labels(self) -> np.ndarray:
        """The target as the user gave it."""
        return self.y if self.classes is None else self.classes[self.y]

    @property
    def strata(self) -> np.ndarray:
        """What splits and calibration keep apart: each row's class, or 0 for every number."""
        return np.zeros(len(self.y), np.int8) if self.classes is None else self.y

    @property
    def ideal_outputs(self) -> np.ndarray:
        """What a perfect model gives: a column of the numbers, or an indicator of each class."""
        y = self.y[:, None]
        return y if self.classes is None else y == np.arange(len(self.classes))

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction. With two classes it is one number, for the second."""
        return (self.n_classes,) if self.n_classes > 2 else ()

    def take(self, rows: np.ndarray | slice) -> "Target":
        arrays = {name: getattr(self, name) for name in _PER_ROW}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})

    def repeat(self, constant: np.ndarray | float) -> np.ndarray:
        """The same prediction, or with an exposure the same rate, for every row."""
        if self.exposure is not None:
            return constant * self.exposure
        return np.full((len(self.y), *self.row_shape), constant, dtype=np.float64)

    def as_rates(self, loss: Loss) -> "Target":
        """Targets per unit of exposure, weighted so that a rate's loss is that of its total."""
        if self.exposure is None:
            return self
        assert loss._degree is not None
        weights = self.weights * self.exposure**loss._degree
        return replace(self, y=self.y / self.exposure, sample_weight=weights, exposure=None)

    def best_constant(self, objective: Objective) -> np.ndarray:
        """The one prediction with the lowest mean loss on these rows."""
        from scipy.optimize import minimize, minimize_scalar  # Predicting must not wait for SciPy.

        weights = self.weights / self.weights.sum()
        if self.classes is None:
            rates = self.y if self.exposure is None else self.y / self.exposure
            low, span = rates.min(), np.ptp(rates)
            solution = minimize_scalar(
                lambda share: (
                    weights @ objective.row_losses(self.repeat(low + share * span), self.y)
                ),
                bounds=(0, 1),
                options={"xatol": 1e-10},
            )
            return low + solution.x * span
        frequencies = np.bincount(self.y, weights, minlength=self.n_classes)
        if objective.loss.takes == "probabilities":
            return frequencies if self.row_shape else frequencies[1]
        each = Target(np.arange(self.n_classes), self.classes)
        solution = minimize(
            lambda scores: frequencies @ objective.row_losses(each.repeat(scores), each.y),
            np.zeros(self.row_shape or 1),
        )
        return solution.x
