"""Rows of length 1, on which a linear model's constants are those of its loss."""

import numpy as np


def unit_rows(n_rows: int, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    X = rng.normal(size=(n_rows, n_columns))
    return X / np.linalg.norm(X, axis=1, keepdims=True)
