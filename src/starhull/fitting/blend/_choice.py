"""The mixture that `star` would choose from every file, without holding every file.

`star` takes the winner, and then at each step the one partner that helps most. Both are a least
value over the candidates, so batches can be searched apart. One pass serves the choice on all rows
and the honest choices that each hide a fold.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError, count_threads
from starhull.fitting.blend._store import PredictionStore
from starhull.fitting.blend._truth import Truth
from starhull.fitting.selection._choice import (
    MAX_NESTED_FOLDS,
    Chooser,
    NestedValidation,
    validate_choice,
)
from starhull.losses import Target, loss_name
from starhull.mixing import Mixture, first_lowest

_MAX_THREADS = 4  # Each holds several whole columns while it certifies.
_ALL_ROWS = -1  # In place of a fold to hide.


def blend_threads() -> int:
    return min(count_threads(), _MAX_THREADS)


class Choice(NamedTuple):
    """`was_vetoed` if the metric turned a mixture down for the winner."""

    mixture: Mixture
    validation: NestedValidation
    n_folds: int
    was_vetoed: bool


def choose_from_files(store: PredictionStore, truth: Truth, choose: Chooser) -> Choice:
    """Choose on all rows, and score the same choosing on folds that were hidden from it."""
    target = truth.target
    units = np.arange(len(target)) if target.groups is None else target.groups
    folds = _nested_folds(units, truth.folds, target.weights)
    search, names = _BatchedSearch(store, target, folds, choose), list(store)
    risks = search.risks()
    if store.fits_in_memory:
        shortlists = {fold: set(names) for fold in risks}
    else:
        winners = {fold: names[first_lowest(found)] for fold, found in risks.items()}
        shortlists = search.shortlists(winners, choose.max_models or len(names))

    def finalists(fold: int) -> dict[str, np.ndarray]:
        return {name: store[name] for name in names if name in shortlists[fold]}

    def choose_without(rows: np.ndarray) -> Mixture:
        fold = int(folds[rows[0]])
        return search.star(finalists(fold), fold)

    validation = validate_choice(store, target, units, folds, choose, choose_without)
    mixture = replace(
        choose(finalists(_ALL_ROWS), target), names=list(names), risks=risks[_ALL_ROWS]
    )
    was_vetoed = choose.was_vetoed(mixture, finalists(_ALL_ROWS), target)
    return Choice(mixture, validation, len(risks) - 1, was_vetoed)


def _nested_folds(units: np.ndarray, given: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    """Each row's fold for the honest estimate. A group stays with its first row."""
    _, first_row, unit = np.unique(units, return_index=True, return_inverse=True)
    folds = (unit if given is None else given[first_row][unit]) % MAX_NESTED_FOLDS
    if len(np.unique(folds[weights > 0])) < 2:
        raise InputError(
            "An honest gain needs rows of positive weight in at least two folds, and two groups. "
            "Check --fold, --group and --weight, or leave them out."
        )
    return folds


@dataclass(frozen=True, eq=False)
class _BatchedSearch:
    """Results are by the fold that is hidden."""

    store: PredictionStore
    target: Target
    folds: np.ndarray
    choose: Chooser

    def star(self, predictions: Mapping[Any, np.ndarray], fold: int, **changes: Any) -> Mixture:
        # Copying the rows costs less than the weighted search that would hide them in place.
        rows: Any = slice(None) if fold == _ALL_ROWS else np.flatnonzero(self.folds != fold)
        shown = {name: values[rows] for name, values in predictions.items()}
        return replace(self.choose, **changes)(shown, self.target.take(rows))

    def risks(self) -> dict[int, np.ndarray]:
        """Every candidate's mean loss."""
        weights, sums = self.target.weights, []
        for batch in self.store.batches("Reading"):
            for name in batch:
                self._check_direction(name)
                losses = self.choose.objective.row_losses(batch[name], self.target.y)
                if not np.isfinite(losses).all():
                    raise InputError(
                        f"{self.store.paths[name]} predicts "
                        f"{batch[name][np.isfinite(losses).argmin()]}, for which the "
                        f"{loss_name(self.choose.objective.loss)} loss is not finite. Correct the "
                        "file, or choose another --loss."
                    )
                sums.append(np.bincount(self.folds, weights * losses))
        table, totals = np.array(sums), np.bincount(self.folds, weights)
        hidden = [_ALL_ROWS, *np.flatnonzero(totals).tolist()]
        shown = {fold: np.arange(len(totals)) != fold for fold in hidden}
        return {fold: table[:, on].sum(axis=1) / totals[on].sum() for fold, on in shown.items()}

    def shortlists(self, winners: dict[int, str], max_models: int) -> dict[int, set[str]]:
        """Every candidate that `star` would take in on its way, even if it drops it again."""
        shortlists = {fold: {name} for fold, name in winners.items()}
        growing = {fold: ([name], self.store[name]) for fold, name in winners.items()}
        for _ in range(4 * max_models):
            growing = {fold: now for fold, now in growing.items() if len(now[0]) < max_models}
            if not growing:
                break
            partners = self._partners(growing)
            growing = {fold: growing[fold] for fold in partners}
            for fold, partner in partners.items():
                shortlists[fold].add(partner)
                if max_models == 2:
                    del growing[fold]
                    continue
                grown = {name: self.store[name] for name in (*growing[fold][0], partner)}
                mixture = self.star(grown, fold, max_models=None, metric=None)
                growing[fold] = mixture.members, mixture.combine(grown)
        return shortlists

    def _partners(self, anchors: dict[int, tuple[list[str], np.ndarray]]) -> dict[int, str]:
        """For each fold's members and their blend, the best partner, if any helps."""
        finds: dict[int, list[Mixture]] = {fold: [] for fold in anchors}
        for batch in self.store.batches("Finding partners"):
            for fold, (members, anchor) in anchors.items():
                # No candidate beats the anchor, so `star` starts from it.
                others = {name: batch[name] for name in batch if name not in members}
                found = self.star({None: anchor} | others, fold, max_models=2, metric=None)
                if found.members != [None]:
                    finds[fold].append(found)
        return {
            fold: found[first_lowest(np.array([mixture.risk for mixture in found]))].members[-1]
            for fold, found in finds.items()
            if found
        }

    def _check_direction(self, name: str) -> None:
        """The other class's probability runs against the truth, far beyond chance."""
        if self.target.n_classes != 2:
            return
        step = max(1, len(self.target.y) // 10_000)
        p, y = self.store[name][::step], self.target.y[::step]
        if np.mean((p - p.mean()) * (y - y.mean())) < -4 * p.std() * y.std() / len(y) ** 0.5 - 1e-3:
            raise InputError(
                f"{self.store.paths[name]} runs against the truth: it may hold the probability of "
                "the other class. Name that class with --positive, head the column p_<label>, "
                "or leave the file out."
            )
