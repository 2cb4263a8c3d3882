"""An estimator's certificates: from fresh rows, or from those that chose its mixture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from starhull._runtime import InputError
from starhull.aggregation import Mixture
from starhull.certificates import Certificate, certify
from starhull.model import certify_fresh
from starhull.selection import HeldOut, Split


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """What a certificate needs beside the predictions, with one entry per (split, row).

    `units` names each entry's group, or else its row. `flaw` is why no fold gives a valid bound.
    """

    labels: np.ndarray
    units: np.ndarray
    is_frozen: bool
    flaw: str | None

    @classmethod
    def gather(
        cls, labels: np.ndarray, groups: Any, splits: Sequence[Split], splitter: Any
    ) -> Self:
        """`labels` and `groups` have one entry per row of `X`."""
        units = np.arange(len(labels))
        if groups is not None:
            units = np.unique(np.ravel(groups), return_inverse=True)[1]
        flaw = None
        if "Stratified" in type(splitter).__name__:
            flaw = "The folds were stratified, so their rows are not independent draws"
        elif any(
            s.train is not None and np.isin(units[s.test], units[s.train]).any() for s in splits
        ):
            flaw = "A split trained on rows or groups that it also held out"
        rows = np.concatenate([split.test for split in splits])
        is_frozen = splits[0].train is None
        return cls(labels=labels[rows], units=units[rows], is_frozen=is_frozen, flaw=flaw)


class Certifying(ABC):
    """The certificates of an estimator that ships a mixture."""

    mixture_: Mixture
    held_out_: HeldOut | None
    _evidence: Evidence | None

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
        held_out, evidence = self.held_out_, self._evidence
        if held_out is None or evidence is None:
            raise InputError(
                "The held-out predictions were not kept: fit with keep_predictions=True, or give "
                "fresh rows to certify."
            )
        by_fold = per_fold and not evidence.is_frozen
        if by_fold and evidence.flaw:
            raise InputError(
                f"{evidence.flaw}. For a bound per fold, fit with cv=KFold(shuffle=True), or with "
                "GroupKFold for groups."
            )
        entries = _disjoint_splits(held_out.splits, evidence.units) if by_fold else slice(None)
        units = evidence.units[entries]
        found = certify(
            self.mixture_,
            {name: values[entries] for name, values in held_out.predictions.items()},
            evidence.labels[entries],
            "same" if evidence.is_frozen else "out-of-fold",
            confidence,
            groups=None if len(np.unique(units)) == len(units) else units,
            folds=held_out.splits[entries] if by_fold else None,
        )
        in_our_terms = (words.replace("folds=", "per_fold=True") for words in found.assumptions)
        return replace(found, assumptions=tuple(in_our_terms))


def _disjoint_splits(splits: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Marks the entries of each split that shares no unit with one that was marked before it."""
    marked, is_taken = np.zeros(len(splits), dtype=bool), np.zeros(units.max() + 1, dtype=bool)
    for entries in np.split(np.arange(len(splits)), np.flatnonzero(np.diff(splits)) + 1):
        if not is_taken[units[entries]].any():
            marked[entries] = is_taken[units[entries]] = True
    return marked
