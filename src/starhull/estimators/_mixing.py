"""What every meta-estimator does once its candidates are cross-validated."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Bunch, indexable
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import Deadline, InputError
from starhull.convert import (
    OffsetRegressor,
    RecordsOffset,
    Request,
    as_method_output,
    convert_mixture,
    converts,
    predict_for_loss,
)
from starhull.estimators._leaderboard import LazyEstimate, Leaderboard
from starhull.estimators._mixing_inputs import (
    DIVIDED_GROUPS,
    REMEDY,
    FoldFlaw,
    attach_offset,
    disjoint_splits,
)
from starhull.estimators._scoring_guard import ScoringGuard
from starhull.fitting import (
    Chooser,
    CrossValidation,
    EstimatorLearner,
    HonestEstimate,
    Selection,
    choose_and_refit,
    fingerprint,
)
from starhull.graph import Part
from starhull.losses import Objective, Target, per_row
from starhull.mixing import (
    Assumptions,
    Certificate,
    Frontier,
    certify_assuming,
    certify_fresh,
    read_costs,
)
from starhull.model import Diagnostics, check_offset
from starhull.tables import count_rows, take_rows

_ROWS_TO_COMPARE = 100  # Enough to tell whether `certify` is given the rows of `fit` again.
_NOT_FRESH = "These rows begin with those of fit, so they flatter the model. Give fresh rows."
_UNGROUPED = "The rows of fit came in groups, so these may too. Give their groups."


def _digest_of_first_rows(X: Any) -> str | None:
    try:
        return fingerprint(
            take_rows(indexable(X)[0], np.arange(min(count_rows(X), _ROWS_TO_COMPARE)))
        )
    except Exception:  # X is whatever the candidates take, and need not be picklable.
        return None


@dataclass(eq=False, repr=False, kw_only=True)
class Mixing(RecordsOffset, MetaEstimatorMixin, BaseEstimator):
    """Chooses a mixture, refits its members, reports on it, certifies it and predicts with it."""

    __metadata_request__fit: ClassVar = {"on_progress": UNUSED}
    _offset_users = frozenset[Any]()  # The candidates that were fitted with the offset.

    scoring: Any = None
    max_models: int | None = 2
    q_penalty: float = 0.0
    costs: Any = None
    latency_budget: float | None = None
    time_limit: float | None = None
    cache: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    keep_predictions: bool = False

    def _chooser(
        self, target: Target, objective: Objective, names: list[Any], costs: Any
    ) -> Chooser:
        """It refuses a setting or a target now, before any fitting."""
        if costs is not None:
            costs = dict(zip(names, read_costs(costs, names).tolist(), strict=True))
        chooser = Chooser(
            objective,
            max_models=self.max_models,
            q_penalty=self.q_penalty,
            costs=costs,
            latency_budget=self.latency_budget,
            n_jobs=self.n_jobs,
        )
        chooser.check(target)
        return chooser

    def _mix(
        self,
        cross_validation: CrossValidation,
        chooser: Chooser,
        guard: ScoringGuard | None,
        ready_models: Mapping[Any, Any],
        fold_flaw: FoldFlaw | None,
        settings: Sequence[Mapping[str, Any]] = (),
    ) -> Selection:
        """Chooses the mixture, refits members that have no ready model, and sets the attributes."""
        winner, runner = getattr(self, "best_index_", None), cross_validation.runner
        selection = choose_and_refit(
            cross_validation,
            chooser,
            Deadline(),
            guard=guard,
            ready_models=ready_models,
            wins_ties=winner,
        )
        self._fold_flaw = fold_flaw
        self._honest = LazyEstimate(selection, divides_groups=fold_flaw is DIVIDED_GROUPS)
        self.mixture_ = selection.mixture
        if fold_flaw:  # Then not even a single split holds out independent draws.
            self.mixture_ = replace(self.mixture_, chosen_on="out-of-fold")
        self._keep_members({name: m and m.estimator for name, m in selection.models.items()})
        notes = guard.notes if guard else []
        self.leaderboard_ = Leaderboard(selection, self._honest, notes, settings)
        self._selection = selection if self.keep_predictions else None
        self.held_out_ = selection.out_of_fold if self.keep_predictions else None
        self._first_rows = _digest_of_first_rows(runner.data.features)
        self._had_groups = runner.data.target.groups is not None
        self._is_frozen = runner.splits[0].train is None
        return selection

    def _attach_offset(
        self, learners: Mapping[Any, EstimatorLearner], target: Target
    ) -> tuple[dict[Any, EstimatorLearner], Target]:
        marked, offset = attach_offset(learners, len(target))
        self._offset_users = frozenset(name for name in marked if marked[name].uses_offset)
        self._has_offset = bool(self._offset_users)
        return marked, replace(target, offset=offset)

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
        if (selection := self._selection) is None:
            raise InputError("A frontier needs the predictions: fit with keep_predictions=True.")
        return selection.chooser.frontier(selection.out_of_fold.predictions, selection.target)

    def certify(
        self,
        X: Any,
        y: Any,
        confidence: float = 0.95,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        max_weight: float | None = None,
        offset: Any = None,
    ) -> Certificate:
        """Bounds the gain over the best single model, from rows that took no part in `fit`.

        If that model is not a member, the gain is over the best member. The arguments are those
        of `starhull.certify`, and `offset` is that of `predict`.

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
        predictions = predict_members(self, X, offset)
        flaw = _UNGROUPED if self._had_groups and groups is None else None
        if self._first_rows is not None and self._first_rows == _digest_of_first_rows(X):
            flaw = _NOT_FRESH
        assumptions = Assumptions(
            groups=groups, sample_weight=sample_weight, max_weight=max_weight, flaw=flaw
        )
        return certify_fresh(assumptions, self.mixture_, predictions, y, confidence)

    def certify_held_out(self, confidence: float = 0.95, *, per_fold: bool = False) -> Certificate:
        """Bounds the gain and the excess risk from the predictions that chose the mixture.

        It needs `keep_predictions=True`. A row, or a group, counts once however many splits held
        it out. Risks are unweighted.

        Parameters
        ----------
        confidence : float
        per_fold : bool, default=False
            Pooling the folds gives a heuristic. Per fold the bound is wider but valid, and is
            about the fold models. It is a heuristic too unless the splitter is known to ignore the
            data, as `KFold` and `GroupKFold(shuffle=True)` do. If every candidate is frozen, both
            give one valid bound.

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
        out_of_fold, by_fold = selection.out_of_fold, per_fold and not self._is_frozen
        flaw = self._fold_flaw
        if by_fold and flaw and flaw.is_certain:
            raise InputError(f"{flaw.reason} {REMEDY}")
        entries = disjoint_splits(out_of_fold.splits, selection.units) if by_fold else slice(None)
        units, labels = selection.units[entries], selection.target.labels[entries]
        assumptions = Assumptions(
            rows="same" if self._is_frozen else "out-of-fold",
            groups=None if len(np.unique(units)) == len(units) else units,
            folds=out_of_fold.splits[entries] if by_fold else None,
            per_fold_option=None if flaw else "per_fold=True",
            flaw=f"{flaw.reason} {REMEDY}" if by_fold and flaw else None,
            ignores_weights=selection.target.sample_weight is not None,
        )
        predictions = {name: values[entries] for name, values in out_of_fold.predictions.items()}
        return certify_assuming(assumptions, self.mixture_, predictions, labels, confidence)

    def _check_mixture(self) -> None:
        check_is_fitted(self)
        if self.mixture_ is None:
            raise InputError(
                "This search could not mix, so it has no frontier or certificate: that needs "
                "classifiers or regressors of one target column."
            )

    def _members_for(self, X: Any, offset: Any) -> dict[Any, Any]:
        """By name. Those that were fitted with the offset are given that of these rows."""
        check_offset(offset, self._has_offset)
        offset = None if offset is None else per_row(offset, "offset", count_rows(X))
        return {
            name: OffsetRegressor(member, offset) if name in self._offset_users else member
            for name, member in self.named_estimators_.items()
        }

    def _served_alone(self, method: str) -> Any:
        """The one estimator whose own output is served, or None if members must be combined."""
        return None

    def _mixed_output(self, method: str, X: Any, offset: Any = None) -> np.ndarray:
        predictions = predict_members(self, X, offset)
        mixed = self.mixture_.combine(predictions)
        return as_method_output(method, mixed, self.mixture_.loss.takes, self.mixture_.classes)


def predict_members(estimator: Mixing, X: Any, offset: Any = None) -> dict[Any, np.ndarray]:
    """By name, in the form that the mixture's loss takes."""
    estimator._check_mixture()
    takes, classes = estimator.mixture_.loss.takes, estimator.mixture_.classes
    members = estimator._members_for(X, offset)
    return {name: predict_for_loss(member, X, takes, classes) for name, member in members.items()}


def held_out_diagnostics(estimator: Mixing) -> Diagnostics:
    """What plots need from the fit. It is empty unless the predictions were kept."""
    estimator._check_mixture()
    return Diagnostics() if estimator._selection is None else estimator._selection.diagnostics()


@converts("StarClassifier", "StarRegressor", "StarSearchCV", package="starhull")
def _to_graph(estimator: Mixing, request: Request) -> Part:
    mixture = estimator.mixture_ if estimator._served_alone(request.method) is None else None
    return convert_mixture(mixture, estimator.named_estimators_, estimator._offset_users, request)
