"""Predicting a class from a threshold on its probability."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from starhull._runtime import InputError, listing, option


class Decision(NamedTuple):
    """The class in `column` from a probability of `threshold` up, and else the likeliest other."""

    column: int
    threshold: float

    @classmethod
    def read(cls, classes: Sequence[Any] | None, positive: Any, threshold: Any) -> Self | None:
        """`positive` is a label, or that label as text."""
        if positive is None and threshold is None:
            return None
        both = f"{option('positive')} and {option('threshold')}"
        if classes is None:
            raise InputError(f"This model predicts numbers: leave out {both}.")
        if positive is None or threshold is None:
            raise InputError(
                f"{both} go together: give a class, one of "
                f"{listing(classes)}, and the probability from which to predict it."
            )
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(
                f"{option('threshold')} is a probability from 0 to 1, not {threshold!r}."
            )
        for column, label in enumerate(classes):
            if str(label) == str(positive) or label == positive:
                return cls(column, float(threshold))
        raise InputError(f"{option('positive')} is one of {listing(classes)}, not {positive!r}.")

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class, as an index."""
        ranks, is_positive = probabilities.copy(), probabilities[:, self.column] >= self.threshold
        ranks[:, self.column] = np.where(is_positive, np.inf, -np.inf)
        return ranks.argmax(axis=1)
