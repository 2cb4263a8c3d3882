"""What every meta-estimator does once its candidates are cross-validated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import InputError, warn
from starhull.aggregation import Frontier, read_costs
from starhull.convert import as_method_output, predict_for_loss
from starhull.estimators._certificates import Certifying, find_fold_flaw
from starhull.estimators._leaderboard import LazyEstimate, Leaderboard
from starhull.estimators._scoring_guard import ScoringGuard
from starhull.losses import Objective
from starhull.selection import (
    Chooser,
    HonestEstimate,
    Runner,
    Selection,
)


class Mixing(Certifying):
    """Chooses a mixture, refits its members, reports on it and predicts with it."""

    max_models: int | None
    q_penalty: float
    latency_budget: float | None
    n_jobs: int | None
    keep_predictions: bool
    _honest: LazyEstimate

    def _chooser(self, objective: Objective, names: list[Any], costs: Any) -> Chooser:
        if costs is not None:
            costs = dict(zip(names, read_costs(costs, names).tolist(), strict=True))
        return Chooser(
            objective,
            self.max_models,
            self.q_penalty,
            costs,
            self.latency_budget,
            n_jobs=self.n_jobs,
        )

    def _keep_selection(
        self,
        selection: Selection,
        guard: ScoringGuard | None,
        runner: Runner,
        splitter: Any,
        settings: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """Sets the fitted attributes."""
        ruling = None if guard is None else guard.ruling
        if ruling and not ruling.could_score:
            warn(ruling.reason)
        self.mixture_, self._honest = selection.mixture, LazyEstimate(selection)
        self._keep_members({name: m and m.estimator for name, m in selection.models.items()})
        self.leaderboard_ = Leaderboard(selection, self._honest, ruling, settings)
        self.held_out_ = self._selection = None
        if self.keep_predictions:
            self.held_out_, self._selection = selection.held_out, selection
            self._fold_flaw = find_fold_flaw(runner.splits, splitter, runner.data.target.groups)
            self._is_frozen = runner.splits[0].train is None

    def _keep_members(self, members: Mapping[Any, Any]) -> None:
        self.named_estimators_ = Bunch()
        self.named_estimators_.update(members)
        self.estimators_ = list(members.values())

    @property
    def honest_(self) -> HonestEstimate | None:
        """How the choice does on rows that took no part in it. None if nothing was mixed."""
        check_is_fitted(self)
        return None if self.mixture_ is None else self._honest()

    def frontier(self) -> Frontier:
        """Held-out loss against cost for 1, 2, 3, 5 and any number of members.

        It needs `keep_predictions=True`, and ignores `latency_budget` and `scoring`. See
        `starhull.frontier`.
        """
        self._check_mixture()
        if self._selection is None:
            raise InputError("A frontier needs the predictions: fit with keep_predictions=True.")
        return self._selection.choose.frontier(
            self._selection.held_out.predictions, self._selection.target
        )

    def _check_mixture(self) -> None:
        check_is_fitted(self)

    def _predict_members(self, X: Any) -> dict[Any, np.ndarray]:
        self._check_mixture()
        mixture = self.mixture_
        return {
            name: predict_for_loss(member, X, mixture.loss.takes, mixture.classes)
            for name, member in zip(mixture.members, self.estimators_, strict=True)
        }

    def _answer(self, method: str, X: Any) -> np.ndarray:
        predictions = self._predict_members(X)
        mixture = self.mixture_
        return as_method_output(
            method, mixture.combine(predictions), mixture.loss.takes, mixture.classes
        )
