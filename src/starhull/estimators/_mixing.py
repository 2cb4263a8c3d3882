"""What every meta-estimator does once its candidates are cross-validated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import InputError, warn
from starhull.aggregation import Frontier, Mixture, read_costs
from starhull.certificates import Assumptions, Certificate, certify, certify_fresh
from starhull.convert import as_method_output, predict_for_loss
from starhull.estimators._leaderboard import LazyEstimate, Leaderboard
from starhull.estimators._scoring_guard import ScoringGuard
from starhull.losses import Objective
from starhull.selection import Chooser, HeldOut, HonestEstimate, Runner, Selection, Split


class Mixing:
    """Chooses a mixture, refits its members, reports on it, certifies it and predicts with it."""

    scoring: Any
    cv: Any
    costs: Any
    time_limit: float | None
    cache: Any
    max_models: int | None
    q_penalty: float
    latency_budget: float | None
    n_jobs: int | None
    keep_predictions: bool
    mixture_: Mixture
    held_out_: HeldOut | None
    _selection: Selection | None

    def _chooser(self, objective: Objective, names: list[Any], costs: Any) -> Chooser:
        if costs is not None:
            costs = dict(zip(names, read_costs(costs, names).tolist(), strict=True))
        limits = (self.max_models, self.q_penalty, costs, self.latency_budget)
        return Chooser(objective, *limits, n_jobs=self.n_jobs)

    def _keep_selection(
        self,
        selection: Selection,
        guard: ScoringGuard | None,
        runner: Runner,
        splitter: Any,
        settings: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """Sets the fitted attributes."""
        check = None if guard is None else guard.check
        if check and not check.could_score:
            warn(check.reason)
        self.mixture_, self._honest = selection.mixture, LazyEstimate(selection)
        self._keep_members({name: m and m.estimator for name, m in selection.models.items()})
        self.leaderboard_ = Leaderboard(selection, self._honest, check, settings)
        self.held_out_ = self._selection = None
        if self.keep_predictions:
            self.held_out_, self._selection = selection.held_out, selection
            self._fold_flaw = _find_fold_flaw(runner.splits, splitter, runner.data.target.groups)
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
        if (selection := self._selection) is None:
            raise InputError("A frontier needs the predictions: fit with keep_predictions=True.")
        return selection.choose.frontier(selection.held_out.predictions, selection.target)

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
        options = {"groups": groups, "sample_weight": sample_weight, "max_weight": max_weight}
        return certify_fresh(self.mixture_, predictions, y, confidence, **options)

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

    def _check_mixture(self) -> None:
        check_is_fitted(self)
        if self.mixture_ is None:
            raise InputError(
                "This search could not mix, so it has no frontier or certificate: that needs "
                "classifiers or regressors of one target column."
            )

    def _predict_members(self, X: Any) -> dict[Any, np.ndarray]:
        self._check_mixture()
        mixture = self.mixture_
        return {
            name: predict_for_loss(member, X, mixture.loss.takes, mixture.classes)
            for name, member in zip(mixture.members, self.estimators_, strict=True)
        }

    def _mixed_output(self, method: str, X: Any) -> np.ndarray:
        predictions = self._predict_members(X)
        mixed = self.mixture_.combine(predictions)
        return as_method_output(method, mixed, self.mixture_.loss.takes, self.mixture_.classes)


def _find_fold_flaw(splits: Sequence[Split], splitter: Any, groups: Any) -> str | None:
    """Why these folds cannot give a valid bound, if they cannot."""
    if "Stratified" in type(splitter).__name__:
        return "The folds were stratified, so their rows are not independent draws"
    for train, test in splits:
        if train is None:
            continue
        if (np.isin(test, train) if groups is None else np.isin(groups[test], groups[train])).any():
            return "A split trained on rows or groups that it also held out"
    return None


def _disjoint_splits(splits: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Marks the entries of each split that shares no unit with one that was marked before it."""
    marked, is_taken = np.zeros(len(splits), dtype=bool), np.zeros(units.max() + 1, dtype=bool)
    for entries in np.split(np.arange(len(splits)), np.flatnonzero(np.diff(splits)) + 1):
        if not is_taken[units[entries]].any():
            marked[entries] = is_taken[units[entries]] = True
    return marked
