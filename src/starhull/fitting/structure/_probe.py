"""The one cheap model with which a fit questions its table: a small forest on a sample of rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from starhull.fitting._splits import ordered_folds
from starhull.fitting.learners._cross_fitting import inner_folds
from starhull.losses import Target
from starhull.tables import Dataset

_N_FOLDS = 3
_MAX_CLASSES = 16  # Rarer ones count as one.
_MAX_COLUMNS_PER_SPLIT = 16


def probe_folds(target: Target) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Three folds of whole groups or, in time, the last two periods, which train on no less."""
    if target.time is not None and np.ptp(target.time):
        return islice(ordered_folds(target.time, None), _N_FOLDS - 1)
    groups = None if target.groups is None else np.unique(target.groups, return_inverse=True)[1]
    folds = inner_folds(Target(target.y, groups=groups), _N_FOLDS)
    return (fold for fold in map(folds.rows, range(_N_FOLDS)) if all(map(len, fold)))


def as_columns(target: Target) -> np.ndarray:
    """The target as least squares takes it: a rate, or an indicator of each class."""
    if not target.n_classes:
        rates = target.y if target.exposure is None else target.y / target.exposure
        centred = rates / (np.abs(rates).max() or 1.0)  # So that no square overflows.
        centred -= centred.mean()
        return centred[:, None] / (centred.std() or 1.0)
    if target.n_classes == 2:
        return target.y[:, None].astype(np.float64)
    common = np.argsort(-np.bincount(target.y), kind="stable")[:_MAX_CLASSES]
    return (target.y[:, None] == common).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Probe:
    """Like the portfolio's best, it can tell rows apart and so remember them. It reads no text.

    Attributes
    ----------
    X : ndarray
        Each column's ranks, with 0 for a blank, since the trees draw thresholds uniformly.
    Y : ndarray
        As `as_columns` gives it.
    """

    X: np.ndarray
    Y: np.ndarray

    @classmethod
    def of(cls, data: Dataset) -> Self:
        ranks = np.nan_to_num(rankdata(data.columns[:], axis=0, nan_policy="omit"))
        return cls((ranks * ~data.columns.is_text).astype(np.float32), as_columns(data.target))

    def without(self, features: Iterable[int]) -> Self:
        X = self.X.copy()
        X[:, list(features)] = 0
        return type(self)(X, self.Y)

    def predict(
        self, splits: Iterable[tuple[np.ndarray, np.ndarray]], n_trees: int = 12, leaf_size: int = 2
    ) -> np.ndarray:
        """Each held-out row's prediction, and NaN for the other rows."""
        predictions, random = np.full(self.Y.shape, np.nan), np.random.RandomState(0)
        n_columns = min(1 + self.X.shape[1] // 2, _MAX_COLUMNS_PER_SPLIT)
        tree = ExtraTreeRegressor(
            min_samples_leaf=leaf_size, max_features=n_columns, random_state=random
        )
        with config_context(skip_parameter_validation=True):
            for train, test in splits:
                X, Y, held_out = np.asfortranarray(self.X[train]), self.Y[train], self.X[test]
                total = sum(
                    tree.fit(X, Y, check_input=False).predict(held_out, check_input=False)
                    for _ in range(n_trees)
                )
                predictions[test] = np.reshape(total, (len(test), -1)) / n_trees
        return predictions

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return ((self.Y - predictions) ** 2).sum(axis=1)
