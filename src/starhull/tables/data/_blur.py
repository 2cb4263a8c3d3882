"""Quantiles that a model file can keep, without keeping anyone's own value."""

import numpy as np


def blurred(ascending: np.ndarray) -> np.ndarray:
    """Each value that occurs once becomes a mean of it and its neighbours. The order stays."""
    below, above = (
        np.append(ascending[:1], ascending[:-1]),
        np.append(ascending[1:], ascending[-1:]),
    )
    is_lone = np.ones(len(ascending), bool)
    is_lone[1:] &= ascending[1:] != ascending[:-1]
    is_lone[:-1] &= ascending[1:] != ascending[:-1]
    return np.where(is_lone, below / 4 + ascending / 2 + above / 4, ascending)


def blurred_cells(ascending: np.ndarray) -> np.ndarray:
    """The same for values that people will read, among which whole numbers stay whole."""
    values = blurred(ascending)
    return values.round() if (ascending == ascending.round()).all() else values
