"""StarSearchCV: a grid or random search that serves the winner and its best partner."""

import os
from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import UNUSED

from starhull._runtime import Deadline, warn
from starhull.data import Dataset, Target, count_rows
from starhull.estimators._scoring_guard import ScoringGuard
from starhull.estimators._search_base import SearchBase
from starhull.estimators._search_inputs import (
    check_arguments,
    list_settings,
    plan_mixing,
    read_scorers,
    route_metadata,
)
from starhull.estimators._search_results import (
    Settings,
    call_refit,
    check_refit,
    print_fit,
    report_failures,
    tabulate,
)
from starhull.learners import EstimatorLearner, Model
from starhull.losses import Loss
from starhull.selection import (
    ONLY_METRIC,
    Cache,
    CrossValidation,
    Job,
    OnProgress,
    Results,
    Runner,
    Scorer,
    Workers,
    cross_validate,
    draw_splits,
    select,
    warn_of_left_out,
)


@dataclass(eq=False, repr=False)
class StarSearchCV(SearchBase):
    """`GridSearchCV` or `RandomizedSearchCV`, predicting with a mixture of its candidates.

    `cv_results_` and the `best_` attributes are scikit-learn's. `predict` and its relatives use
    the mixture that `starhull.star` chooses from the same fits. Where nothing can be mixed, as
    with no `y`, several targets or a transformer, they use the winner.

    Parameters
    ----------
    estimator, param_grid, scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score,
    return_train_score
        As for `GridSearchCV`. If `scoring` is given and the mixture scores below the winner on
        the held-out rows, the winner is served alone.
    n_iter : int, optional
        Draws this many candidates from `param_grid`, which may then hold distributions.
    param_distributions, random_state
        As for `RandomizedSearchCV`: with `param_distributions`, `n_iter` is 10 by default.
    loss : str or starhull.losses.Loss, optional
        What chooses the mixture. By default "squared_error" or "log_loss", or `Softmax()` of
        the margins if some classifier has no probabilities.
    costs : array, mapping or callable, optional
        What each candidate costs to serve: by index, or as a function of its parameters. By
        default, the seconds per row that it took to predict the held-out rows.
    max_models, q_penalty, target_range, latency_budget, time_limit, cache, keep_predictions
        As for `StarRegressor`.

    Attributes
    ----------
    cv_results_, best_estimator_, best_score_, best_params_, best_index_, scorer_, n_splits_,
    refit_time_, multimetric_, classes_, n_features_in_, feature_names_in_
        As for `GridSearchCV`.
    mixture_, estimators_, named_estimators_, leaderboard_, honest_, held_out_
        As for `StarClassifier`. A candidate's name is its index in `cv_results_`. If nothing
        could be mixed, the estimators are the winner and the others are None.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> grid = {"min_samples_leaf": [5, 20, 60]}
    >>> search = StarSearchCV(DecisionTreeRegressor(random_state=0), grid).fit(X, y)
    >>> search.best_params_, search.mixture_.members
    ({'min_samples_leaf': 20}, [1, 2])
    """

    __metadata_request__fit: ClassVar = {"on_progress": UNUSED}

    estimator: Any
    param_grid: Any = None
    _: KW_ONLY
    param_distributions: Any = None
    n_iter: int | None = None
    scoring: Any = None
    n_jobs: int | None = None
    refit: Any = True
    cv: Any = None
    verbose: int = 0
    pre_dispatch: int | str = "2*n_jobs"
    random_state: Any = None
    error_score: float | str = np.nan
    return_train_score: bool = False
    loss: str | Loss | None = None
    max_models: int | None = 2
    q_penalty: float = 0.0
    target_range: tuple[float, float] | None = None
    costs: Any = None
    latency_budget: float | None = None
    time_limit: float | None = None
    cache: str | os.PathLike[str] | None = None
    keep_predictions: bool = False

    def fit(self, X: Any, y: Any = None, *, on_progress: OnProgress = None, **params: Any) -> Self:
        """Scores every candidate, chooses the mixture, and refits the winner and the members.

        Parameters
        ----------
        X, y, **params
            As for `GridSearchCV`. `sample_weight` also counts in the choice of the mixture.
        on_progress : callable, optional
            As for `StarClassifier`.
        """
        deadline = Deadline.from_time_limit(self.time_limit)
        check_arguments(self)
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        settings = list_settings(self)
        scorer, scorers = read_scorers(self)
        X, y = indexable(X, y)
        metadata = route_metadata(self, list(scorers.values()) if scorers else [scorer], params)
        estimators = [clone(self.estimator).set_params(**clone(s, safe=False)) for s in settings]
        given_y = () if y is None else (y,)
        learners = {i: EstimatorLearner(e, metadata.fit, given_y) for i, e in enumerate(estimators)}
        costs = list(map(self.costs, settings)) if callable(self.costs) else self.costs
        target, choose, obstacle = plan_mixing(self, estimators, count_rows(X), y, metadata, costs)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = draw_splits(splitter.split(X, y, **metadata.split), len(target))
        runner = Runner(
            learners,
            Dataset(X, target),
            None if choose is None else choose.objective,
            splits,
            Workers(self.n_jobs, self.pre_dispatch),
            Scorer(
                function=scorer,
                y=y,
                n_rows=len(target),
                params=metadata.score,
                scores_training_rows=bool(self.return_train_score),
                raises=self.error_score == "raise",
            ),
            Cache.open(self.cache),
            on_progress,
        )
        if self.verbose > 0:
            print(
                f"Fitting {len(splits)} folds for each of {len(settings)} candidates, "
                f"totalling {len(splits) * len(settings)} fits"
            )
        on_fit = (
            partial(print_fit, settings, len(splits), self.verbose) if self.verbose > 1 else None
        )
        results = cross_validate(runner, CrossValidation(learners), deadline, on_fit)
        metrics = self._record_results(results, settings, scorer, scorers)
        winner = getattr(self, "best_index_", None)
        fitted = {winner: self._refit_winner(runner)} if self.refit else dict.fromkeys(learners)
        if choose is None or (obstacle := self._find_obstacle(results, target, winner)):
            self._serve_winner_alone(obstacle)
            left_out = {name: why for name in learners if (why := results.failure(name))}
        else:
            guard = self._guard(runner, metrics)
            selection = select(runner, results, choose, Deadline(), guard, fitted, winner)
            self._keep_selection(selection, guard, runner, splitter, settings)
            left_out = selection.failures
        if not self.refit:
            del self.estimators_, self.named_estimators_
        # A fit that raised has had its FitFailedWarning.
        raised = {
            name for name, fits in results.fits.items() if any(f.failure for f in fits.values())
        }
        warn_of_left_out({name: why for name, why in left_out.items() if name not in raised})
        return self

    def _record_results(
        self, found: Results, settings: Settings, scorer: Any, scorers: dict[str, Any] | None
    ) -> list[str]:
        """Sets scikit-learn's attributes, and returns the metrics that name the winner."""
        fits = [fit for by_split in found.fits.values() for fit in by_split.values()]
        report_failures(fits, self.error_score)
        scored = [fit.scores["test"] for fit in fits if fit.scores]
        # What a callable returns is known only now.
        is_multimetric = scorers is not None or any(scores.is_multimetric for scores in scored)
        names = scorers or dict.fromkeys(name for scores in scored for name in scores.values)
        metrics = list(names) or [ONLY_METRIC]
        if is_multimetric:
            check_refit(self.refit, metrics)
        sides = ["test", "train"] if self.return_train_score else ["test"]
        results = tabulate(
            settings, found.fits, len(found.splits), metrics, sides, self.error_score
        )
        if is_multimetric and isinstance(self.refit, str):
            metrics = [self.refit]
        if callable(self.refit):
            self.best_index_ = call_refit(self.refit, results)
        elif self.refit or not is_multimetric:
            self.best_index_ = int(results[f"rank_test_{metrics[0]}"].argmin())
            self.best_score_ = results[f"mean_test_{metrics[0]}"][self.best_index_]
        if hasattr(self, "best_index_"):
            self.best_params_ = settings[self.best_index_]
        self.cv_results_, self.n_splits_ = results, len(found.splits)
        self.scorer_, self.multimetric_ = scorers or scorer, is_multimetric
        return metrics

    def _refit_winner(self, runner: Runner) -> Model:
        """In this process, where it has all its threads and an error keeps its traceback."""
        assert runner.scorer is not None
        scorer = replace(runner.scorer, raises=True)
        alone = replace(runner, objective=None, workers=Workers(1), scorer=scorer)
        [fit] = alone.run([Job(self.best_index_, None)])
        self.best_estimator_, self.refit_time_ = fit.model.estimator, fit.fit_time
        return fit.model

    def _find_obstacle(self, results: Results, target: Target, winner: int | None) -> str | None:
        """What the fits showed to stand in the way of a mixture."""
        left_out, classes = results.left_out(), target.classes
        if winner in left_out or len(left_out) == len(results.fits):
            return str(left_out[winner if winner in left_out else 0])
        if self.refit and classes is not None and not np.array_equal(self.classes_, classes):
            return f"the winner's classes, {self.classes_}, are not the sorted labels of y."
        return None

    def _serve_winner_alone(self, obstacle: str | None) -> None:
        if obstacle:
            warn(f"The winner is served alone, because it cannot be mixed: {obstacle}")
        for name in ("mixture_", "leaderboard_", "held_out_"):
            setattr(self, name, None)
        self._keep_members({self.best_index_: self.best_estimator_} if self.refit else {})

    def _guard(self, runner: Runner, metrics: Sequence[str]) -> ScoringGuard | None:
        if self.scoring is None or not hasattr(self, "best_index_"):
            return None
        assert runner.scorer is not None
        results = self.cv_results_
        # A metric that cannot score a mixture must not stop the search.
        scorer = read_scorers(copy(self).set_params(error_score=np.nan))[0]
        return ScoringGuard(
            replace(runner.scorer, function=scorer, raises=False),
            runner,
            metrics,
            ranking=[
                self.best_index_,
                *results[f"rank_test_{metrics[0]}"].argsort(kind="stable").tolist(),
            ],
            known={i: {m: results[f"mean_test_{m}"][i] for m in metrics} for i in runner.learners},
        )
