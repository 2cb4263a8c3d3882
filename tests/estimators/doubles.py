"""Small estimators whose behaviour the tests control."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin


class Column(RegressorMixin, BaseEstimator):
    """Predicts one column of X, and fails to fit on more than `most_rows` rows."""

    def __init__(self, index=0, most_rows=np.inf):
        self.index = index
        self.most_rows = most_rows

    def fit(self, X, y, sample_weight=None):
        if len(y) > self.most_rows:
            raise MemoryError("too many rows")
        self.weights_ = sample_weight
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.index]


class ColumnClassifier(ClassifierMixin, BaseEstimator):
    """Gives one column of X as the probability of the second class."""

    def __init__(self, index=0, dtype="float64", reverse=False):
        self.index = index
        self.dtype = dtype
        self.reverse = reverse

    def fit(self, X, y):
        self.classes_ = np.unique(y)[:: -1 if self.reverse else 1]
        return self

    def predict_proba(self, X):
        second = np.asarray(X, dtype=self.dtype)[:, self.index]
        return np.column_stack([1 - second, second])[:, :: -1 if self.reverse else 1]


def columns(count):
    return [(f"c{index}", Column(index)) for index in range(count)]


def noisy_copies(n_rows=60, scales=(0.5, 0.6, 3.0), seed=0):
    """Each column of X is y plus its own noise, so the first two mix well."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n_rows)
    return y[:, None] + rng.normal(size=(n_rows, len(scales))) * scales, y
