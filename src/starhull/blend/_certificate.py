"""The certificate that `certify` would give from every file, without holding every file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from starhull._runtime import InputError
from starhull.aggregation import Mixture
from starhull.blend._choice import blend_threads
from starhull.blend._store import PredictionStore
from starhull.blend._truth import Truth
from starhull.certificates import Assumptions, Certificate, certify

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


def certify_blend(
    mixture: Mixture, store: PredictionStore, truth: Truth, bound: BoundKind, confidence: float
) -> Certificate | None:
    """None beyond two members, which the rows that chose them cannot certify."""
    if len(mixture.members) > 2 or mixture.best not in mixture.members:
        return None
    members = {name: store[name] for name in mixture.members}
    certifier = _Certifier(mixture, members, truth, bound, confidence)
    rivals: Any = store if store.fits_in_memory else certifier.strongest_rivals(store)
    return certifier.certify({name: store[name] for name in rivals})


@dataclass(frozen=True, eq=False)
class _Certifier:
    mixture: Mixture
    members: dict[str, np.ndarray]
    truth: Truth
    bound: BoundKind
    confidence: float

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
            _assumptions=Assumptions(
                per_fold_option="--fold and --bound per-fold",
                is_foreign=True,
                ignores_weights=truth.target.sample_weight is not None,
            ),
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
