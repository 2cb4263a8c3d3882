"""The certificate that `certify` would give from every file, without holding every file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from starhull._runtime import InputError
from starhull.fitting.blend._choice import blend_threads
from starhull.fitting.blend._store import PredictionStore
from starhull.fitting.blend._truth import Truth
from starhull.mixing import Assumptions, Certificate, Mixture, certify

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
    """What the files show against the bound, or for pooled folds against one for each fold."""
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
    if target.n_classes:
        counts = np.zeros((folds.max() + 1, target.n_classes))
        np.add.at(counts, (folds, target.y), 1)
        if np.ptp(counts, axis=0).max() <= 1:
            return f"Every fold has the same classes, so they look stratified, {remedy}"
    if target.groups is not None:
        sizes, totals = np.bincount(target.groups)[target.groups], np.bincount(folds)
        smallest = np.full(len(totals), len(folds))
        np.minimum.at(smallest, folds, sizes)
        # So it is when each group in turn, from the largest, joins the fold with the fewest rows.
        if np.ptp(sizes) and (totals - smallest <= totals.min()).all():
            return f"The folds look balanced by the sizes of their groups, {remedy}"
    return None


def certify_blend(
    mixture: Mixture,
    store: PredictionStore,
    truth: Truth,
    bound: BoundKind,
    confidence: float,
    *,
    from_fit: bool,
    log_target: bool,
) -> Certificate | None:
    """None beyond two members, which the rows that chose them cannot certify."""
    if len(mixture.members) > 2 or mixture.best not in mixture.members:
        return None
    members = {name: store[name] for name in mixture.members}
    flaw = _find_flaw(truth, bound, from_fit)
    assumptions = Assumptions(
        per_fold_option=None
        if flaw
        else "--fold and " * (truth.folds is None) + "--bound per-fold",
        flaw=None if bound == "pooled" else flaw,
        is_foreign=True,
        is_of_logarithm=log_target,
        ignores_weights=truth.target.sample_weight is not None,
    )
    certifier = _Certifier(mixture, members, truth, bound, confidence, assumptions)
    rivals: Any = store if store.fits_in_memory else certifier.strongest_rivals(store)
    return certifier.certify({name: store[name] for name in rivals})


@dataclass(frozen=True, eq=False)
class _Certifier:
    mixture: Mixture
    members: dict[str, np.ndarray]
    truth: Truth
    bound: BoundKind
    confidence: float
    assumptions: Assumptions

    def certify(self, rivals: Mapping[str, np.ndarray], rows: Any = slice(None)) -> Certificate:
        """Against these rivals alone, but at the price of choosing from every candidate."""
        given, truth = {**rivals, **self.members}, self.truth
        folds = truth.folds if self.bound == "per-fold" else None
        return certify(
            self.mixture._among(given),
            {name: values[rows] for name, values in given.items()},
            truth.target.y[rows],
            "same" if self.bound == "holdout" else "out-of-fold",
            self.confidence,
            groups=None if truth.target.groups is None else truth.target.groups[rows],
            folds=None if folds is None else folds[rows],
            n_jobs=blend_threads(),
            _assumptions=self.assumptions,
        )

    def strongest_rivals(self, store: PredictionStore) -> list[str]:
        """The bound on the excess is the largest over the candidates, in each fold on its own."""
        parts: list[Any] = [slice(None)]
        if self.bound == "per-fold" and self.truth.folds is not None:
            parts = [np.flatnonzero(self.truth.folds == f) for f in np.unique(self.truth.folds)]
        of_a_part = replace(self, confidence=1 - (1 - self.confidence) / len(parts))

        def excess(names: list[str], rows: Any) -> Any:
            return of_a_part.certify({name: store[name] for name in names}, rows).excess

        # The members take part in every bound, so a rival must do better than they do.
        hardest: list[tuple[float, list[str]]] = [(excess([], rows), []) for rows in parts]
        for batch in map(list, store.batches("Certifying")):
            for part, rows in enumerate(parts):
                if (found := excess(batch, rows)) > hardest[part][0]:
                    hardest[part] = found, batch
        rivals = []
        for (_, names), rows in zip(hardest, parts, strict=True):
            while len(names) > 1:
                halves = names[: len(names) // 2], names[len(names) // 2 :]
                names = halves[excess(halves[1], rows) > excess(halves[0], rows)]
            rivals += names
        return rivals
