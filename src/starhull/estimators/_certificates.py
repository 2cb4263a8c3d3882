"""An estimator's certificates: from fresh rows, or from those that chose its mixture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.aggregation import Mixture
from starhull.certificates import Assumptions, Certificate, certify, certify_fresh
from starhull.selection import HeldOut, Selection, Split


def find_fold_flaw(splits: Sequence[Split], splitter: Any, groups: np.ndarray | None) -> str | None:
    """Why these folds cannot give a valid bound, if they cannot."""
    if "Stratified" in type(splitter).__name__:
        return "The folds were stratified, so their rows are not independent draws"
    for train, test in splits:
        if train is None:
            continue
        if (np.isin(test, train) if groups is None else np.isin(groups[test], groups[train])).any():
            return "A split trained on rows or groups that it also held out"
    return None


class Certifying(ABC):
    """The certificates of an estimator that ships a mixture."""

    mixture_: Mixture
    held_out_: HeldOut | None
    _selection: Selection | None
    _fold_flaw: str | None
    _is_frozen: bool

    @abstractmethod
    def _check_mixture(self) -> None:
        """Raises unless a mixture has been chosen."""

    @abstractmethod
    def _predict_members(self, X: Any) -> dict[str, np.ndarray]:
        """Each member's own predictions, by name."""

    def certify(
        self,
        X: Any,
        y: Any,
        confidence: float = 0.95,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        max_weight: float | None = None,
    ) -> Certificate:
        """Bounds the gain over the best single model, from rows that took no part in `fit`.

        If that model is not a member, the gain is over the best member. The arguments are those
        of `starhull.certify`.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import LinearRegression, Ridge
        >>> from starhull import StarRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> candidates = [("linear", LinearRegression()), ("ridge", Ridge())]
        >>> model = StarRegressor(candidates, target_range=(0, 400)).fit(X[:300], y[:300])
        >>> certificate = model.certify(X[300:], y[300:])
        >>> certificate.kind, certificate.n
        ('finite-sample', 142)
        """
        predictions = self._predict_members(X)
        return certify_fresh(
            self.mixture_,
            predictions,
            y,
            confidence,
            groups=groups,
            sample_weight=sample_weight,
            max_weight=max_weight,
        )

    def certify_held_out(self, confidence: float = 0.95, *, per_fold: bool = False) -> Certificate:
        """Bounds the gain and the excess risk from the predictions that chose the mixture.

        It needs `keep_predictions=True`. A row, or a group, counts once however many splits held
        it out. Risks are unweighted.

        Parameters
        ----------
        confidence : float
        per_fold : bool, default=False
            Pooling the folds gives a heuristic. Per fold the bound is wider but valid, and is
            about the fold models. If every candidate is frozen, both give one valid bound.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from starhull import StarRegressor
        >>> candidates = [("ridge", Ridge())]
        >>> model = StarRegressor(candidates, target_range=(0, 400), keep_predictions=True)
        >>> model = model.fit(*load_diabetes(return_X_y=True))
        >>> model.certify_held_out().kind, model.certify_held_out(per_fold=True).kind
        ('heuristic', 'finite-sample')
        """
        self._check_mixture()
        if (selection := self._selection) is None:
            raise InputError(
                "The held-out predictions were not kept: fit with keep_predictions=True, or give "
                "fresh rows to certify."
            )
        held_out, by_fold = selection.held_out, per_fold and not self._is_frozen
        if by_fold and self._fold_flaw:
            raise InputError(
                f"{self._fold_flaw}. For a bound per fold, fit with cv=KFold(shuffle=True), or "
                "with GroupKFold for groups."
            )
        entries = _disjoint_splits(held_out.splits, selection.units) if by_fold else slice(None)
        units = selection.units[entries]
        return certify(
            self.mixture_,
            {name: values[entries] for name, values in held_out.predictions.items()},
            selection.target.labels[entries],
            "same" if self._is_frozen else "out-of-fold",
            confidence,
            groups=None if len(np.unique(units)) == len(units) else units,
            folds=held_out.splits[entries] if by_fold else None,
            _assumptions=Assumptions(per_fold_option="per_fold=True"),
        )


def _disjoint_splits(splits: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Marks the entries of each split that shares no unit with one that was marked before it."""
    marked, is_taken = np.zeros(len(splits), dtype=bool), np.zeros(units.max() + 1, dtype=bool)
    for entries in np.split(np.arange(len(splits)), np.flatnonzero(np.diff(splits)) + 1):
        if not is_taken[units[entries]].any():
            marked[entries] = is_taken[units[entries]] = True
    return marked
