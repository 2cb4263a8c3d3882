"""The certificate of a blend, and what the truth table shows about its validity."""

from typing import Literal

import numpy as np

from starhull._runtime import InputError
from starhull.fitting.blend._truth import Truth
from starhull.fitting.selection._selection import Selection
from starhull.mixing import Assumptions, Certificate, certify_assuming

BoundKind = Literal["pooled", "per-fold", "holdout"]


def check_bound(bound: BoundKind, truth: Truth) -> None:
    """Refuse a bound that the truth table cannot support."""
    if bound != "per-fold":
        return
    if truth.folds is None:
        raise InputError("--bound per-fold needs each row's fold. Name that column with --fold.")
    if truth.target.groups is not None:
        pairs = truth.target.groups * (truth.folds.max() + 1) + truth.folds
        if len(np.unique(pairs)) > len(np.unique(truth.target.groups)):
            raise InputError(
                "A group lies in two folds, so a model was fitted on groups that it predicted. "
                "Leave out --bound per-fold, or keep each group in one fold."
            )


def _find_flaw(truth: Truth, bound: BoundKind, from_fit: bool) -> str | None:
    """Why no proof covers the bound or, if it is pooled, would cover a bound for each fold."""
    if from_fit:
        return (
            "The predictions that fit saves come from models that stopped early or raced on these "
            "rows, which no proof covers. Use fit --holdout for a valid bound."
        )
    target, folds = truth.target, truth.folds
    if bound == "holdout" or folds is None:
        return None
    folds = np.unique(folds, return_inverse=True)[1]
    if not folds.any():
        return None
    remedy = "which no proof covers. Draw the folds at random for a valid bound."
    if (strata := target.strata).any():
        counts = np.zeros((folds.max() + 1, strata.max() + 1))
        np.add.at(counts, (folds, strata), 1)
        if np.ptp(counts, axis=0).max() <= 1:
            return f"Every fold has the same classes, so they look stratified, {remedy}"
    if target.groups is not None:
        sizes, totals = np.bincount(target.groups)[target.groups], np.bincount(folds)
        smallest = np.full(len(totals), len(folds))
        np.minimum.at(smallest, folds, sizes)
        # This holds if each group in turn, from the largest, joined the fold with the fewest rows.
        if np.ptp(sizes) and (totals - smallest <= totals.min()).all():
            return f"The folds look balanced by the sizes of their groups, {remedy}"
    return None


def certify_blend(
    selection: Selection, truth: Truth, bound: BoundKind, confidence: float, *, from_fit: bool
) -> Certificate | None:
    """None beyond two members, which the rows that chose them cannot certify."""
    mixture, target = selection.mixture, truth.target
    if len(mixture.members) > 2 or mixture.best not in mixture.members:
        return None
    flaw = _find_flaw(truth, bound, from_fit)
    per_fold_option = "--fold and " * (truth.folds is None) + "--bound per-fold"
    assumptions = Assumptions(
        rows="same" if bound == "holdout" else "out-of-fold",
        groups=target.groups,
        folds=truth.folds if bound == "per-fold" else None,
        per_fold_option=None if flaw else per_fold_option,
        flaw=None if bound == "pooled" else flaw,
        is_foreign=True,
        is_of_logarithm=truth.task.is_logarithm,
        ignores_weights=target.sample_weight is not None,
    )
    predictions, n_jobs = selection.predictions, selection.choose.n_jobs
    return certify_assuming(assumptions, mixture, predictions, target.y, confidence, n_jobs=n_jobs)
