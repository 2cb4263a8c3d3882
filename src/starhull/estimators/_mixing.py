"""What every meta-estimator does once its candidates are cross-validated."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch, column_or_1d
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import InputError, StarhullWarning
from starhull.aggregation import Frontier, check_options, read_costs
from starhull.convert import answer, respond
from starhull.estimators._certificates import Certifying, Evidence
from starhull.estimators._leaderboard import Leaderboard
from starhull.estimators._referee import Referee
from starhull.selection import (
    Candidate,
    Chooser,
    CrossValidation,
    DeferredEstimate,
    HeldOut,
    HonestEstimate,
    select,
)


class Mixing(Certifying):
    """Chooses a mixture, refits its members, reports on it and predicts with it."""

    max_models: int | None
    q_penalty: float
    latency_budget: float | None
    n_jobs: int | None
    keep_predictions: bool
    _honest: DeferredEstimate

    def _chooser(self, names: list[Any], costs: Any) -> Chooser:
        check_options(self.max_models, self.q_penalty)
        if costs is not None:
            costs = dict(zip(names, read_costs(costs, names).tolist(), strict=True))
        return Chooser(
            max_models=self.max_models,
            q_penalty=self.q_penalty,
            costs=costs,
            latency_budget=self.latency_budget,
            n_jobs=self.n_jobs,
        )

    def _choose_and_refit(
        self,
        candidates: Sequence[Candidate],
        loop: CrossValidation,
        held_out: HeldOut,
        choose: Chooser,
        *,
        referee: Referee | None,
        fitted: Mapping[Any, Any],
        groups: Any,
        splitter: Any,
        settings: Sequence[Mapping[str, Any]] = (),
    ) -> dict[Any, str]:
        """Sets the fitted attributes, and returns why candidates were left out."""
        target = loop.target
        assert target is not None
        choose = replace(choose, costs=choose.costs or held_out.costs())
        selection = select(candidates, loop, held_out, choose, referee, fitted)
        if selection.ruling is not None and not selection.ruling.could_score:
            warnings.warn(selection.ruling.reason, StarhullWarning, stacklevel=3)
        usable = {n: p for n, p in held_out.predictions.items() if n not in selection.failures}
        held_out_target = target.take(held_out.rows)
        units = held_out.rows if groups is None else column_or_1d(groups)[held_out.rows]
        self._honest = DeferredEstimate(usable, held_out_target, units, held_out.splits, choose)
        self.mixture_ = replace(
            selection.mixture, chosen_on="same" if len(loop.splits) == 1 else "out-of-fold"
        )
        self._keep_members(selection.members)
        self.leaderboard_ = Leaderboard(held_out, selection, self._honest, settings)
        self.held_out_ = self._choice = self._evidence = None
        if self.keep_predictions:
            self.held_out_ = held_out
            self._choice = choose, held_out_target
            self._evidence = Evidence.gather(target.labels, groups, loop.splits, splitter)
        return selection.failures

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
        if self.held_out_ is None or self._choice is None:
            raise InputError("A frontier needs the predictions: fit with keep_predictions=True.")
        choose, target = self._choice
        return choose.frontier(self.held_out_.predictions, target)

    def _check_mixture(self) -> None:
        check_is_fitted(self)

    def _predict_members(self, X: Any) -> dict[Any, np.ndarray]:
        self._check_mixture()
        mixture = self.mixture_
        return {
            name: respond(member, X, mixture.loss.takes, mixture.classes)
            for name, member in zip(mixture.members, self.estimators_, strict=True)
        }

    def _answer(self, method: str, X: Any) -> np.ndarray:
        predictions = self._predict_members(X)
        mixture = self.mixture_
        return answer(method, mixture.combine(predictions), mixture.loss.takes, mixture.classes)
