"""StarSearchCV: a grid or random search that serves the winner and its best partner."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import Deadline, InputError, warn
from starhull.convert import OffsetRegressor
from starhull.estimators._mixing import Mixing
from starhull.estimators._mixing_inputs import has_own_threshold, plan_splits, splitter_for_routing
from starhull.estimators._scoring_guard import ScoringGuard
from starhull.estimators._search_inputs import (
    check_arguments,
    list_settings,
    plan_mixing,
    read_scorers,
    route_metadata,
)
from starhull.estimators._search_results import print_fit, record_results
from starhull.fitting import (
    Cache,
    CrossValidation,
    EstimatorLearner,
    Job,
    Model,
    OnProgress,
    Runner,
    Scorer,
    Workers,
    cross_validate,
    warn_of_left_out,
)
from starhull.losses import Loss, Target, per_row
from starhull.tables import Dataset, count_rows


def _winner_has(method: str) -> Any:
    """Offers a method where scikit-learn's search would."""

    def check(search: "StarSearchCV") -> bool:
        search._check_refit(method)
        getattr(getattr(search, "best_estimator_", search.estimator), method)
        return True

    return available_if(check)


@dataclass(eq=False, repr=False)
class StarSearchCV(Mixing):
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

    estimator: Any
    param_grid: Any = None
    _: KW_ONLY
    param_distributions: Any = None
    n_iter: int | None = None
    refit: Any = True
    cv: Any = None
    verbose: int = 0
    pre_dispatch: int | str = "2*n_jobs"
    random_state: Any = None
    error_score: float | str = np.nan
    return_train_score: bool = False
    loss: str | Loss | None = None
    target_range: tuple[float, float] | None = None

    def fit(self, X: Any, y: Any = None, *, on_progress: OnProgress = None, **params: Any) -> Self:
        """Scores every candidate, chooses the mixture, and refits the winner and the members.

        Parameters
        ----------
        X, y, **params
            As for `GridSearchCV`. `sample_weight` also counts in the choice of the mixture, and
            a number of folds keeps `groups` whole.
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
        target, chooser, obstacle = plan_mixing(self, estimators, count_rows(X), y, metadata, costs)
        learners, target = self._attach_offset(learners, target)
        classify, n_rows = is_classifier(self.estimator), len(target)
        splits, flaw = plan_splits(self.cv, X, y, n_rows, metadata.split, classify=classify)
        scoring = Scorer(
            function=scorer,
            y=y,
            n_rows=n_rows,
            params=metadata.score,
            scores_training_rows=bool(self.return_train_score),
            raises=self.error_score == "raise",
        )
        data, objective = Dataset(X, target), None if chooser is None else chooser.objective
        workers, cache = Workers(self.n_jobs, self.pre_dispatch), Cache.open(self.cache)
        runner = Runner(learners, data, objective, splits, workers, cache, on_progress, scoring)
        if self.verbose > 0:
            print(
                f"Fitting {len(splits)} folds for each of {len(settings)} candidates, "
                f"totalling {len(splits) * len(settings)} fits"
            )
        cross_validation = CrossValidation(
            runner, partial(print_fit, settings, len(splits), self.verbose)
        )
        cross_validate(cross_validation, deadline)
        metrics = record_results(self, cross_validation, settings, scorer, scorers)
        winner = getattr(self, "best_index_", None)
        ready_models = (
            {winner: self._refit_winner(runner)} if self.refit else dict.fromkeys(learners)
        )
        if chooser is None or (obstacle := self._find_obstacle(cross_validation, target, winner)):
            self._serve_winner_alone(obstacle)
            left_out = {name: why for name in learners if (why := cross_validation.failure(name))}
        else:
            guard = self._guard(runner, metrics, has_own_threshold(estimators))
            left_out = self._mix(
                cross_validation, chooser, guard, ready_models, flaw, settings
            ).failures
        if not self.refit:
            del self.estimators_, self.named_estimators_
        # A fit that raised has had its FitFailedWarning.
        raised = {
            n for n, fits in cross_validation.fits.items() if any(f.failure for f in fits.values())
        }
        warn_of_left_out({name: why for name, why in left_out.items() if name not in raised})
        return self

    @_winner_has("predict")
    def predict(self, X: Any, offset: Any = None) -> Any:
        """The members' average, with any `offset` as in `fit`, or the likeliest label."""
        return self._serve("predict", X, offset)

    @_winner_has("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        """The members' average probabilities or, if scores were mixed, their softmax."""
        return self._serve("predict_proba", X)

    @_winner_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        if (alone := self._served_alone("predict_log_proba")) is not None:
            return alone.predict_log_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(self._mixed_output("predict_proba", X))

    @_winner_has("decision_function")
    def decision_function(self, X: Any) -> Any:
        """The members' average scores or, if probabilities were mixed, their logarithms.

        For two classes that is the log-odds of the second.
        """
        return self._serve("decision_function", X)

    @_winner_has("score_samples")
    def score_samples(self, X: Any) -> Any:
        """That of `best_estimator_`."""
        return self._winner("score_samples").score_samples(X)

    @_winner_has("transform")
    def transform(self, X: Any) -> Any:
        """That of `best_estimator_`."""
        return self._winner("transform").transform(X)

    @_winner_has("inverse_transform")
    def inverse_transform(self, X: Any) -> Any:
        """That of `best_estimator_`."""
        return self._winner("inverse_transform").inverse_transform(X)

    def score(self, X: Any, y: Any = None, *, offset: Any = None, **params: Any) -> float:
        """The score of what `predict` serves, by `scoring`.

        Without `scoring` it is a lone member's own `score`, and a mixture's accuracy or R².
        `params` go to the scorer, and need metadata routing.
        """
        self._check_refit("score")
        alone = self._served_alone("predict")
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer["score"]
        elif params:
            raise InputError(
                f"score takes {sorted(params)} only with metadata routing: call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        if (alone is None or self._has_offset) and self.scoring is None:
            metric = accuracy_score if is_classifier(self) else r2_score
            return metric(y, self.predict(X, offset), sample_weight=params.get("sample_weight"))
        if self.multimetric_ and not isinstance(self.refit, str):
            raise InputError("With several metrics, score needs refit to name one of them.")
        model = self if alone is None or self._has_offset else alone
        if offset is not None:
            model = OffsetRegressor(self, per_row(offset, "offset", count_rows(X)))
        if isinstance(self.scorer_, dict):
            if params:  # So far they are routed to the scorers together.
                params = process_routing(read_scorers(self)[0], "score", **params)[self.refit].score
            return self.scorer_[self.refit](model, X, y, **params)
        score = self.scorer_(model, X, y, **params)
        return score[self.refit] if self.multimetric_ else score

    @property
    def classes_(self) -> np.ndarray:
        """The label of each column of `predict_proba`."""
        return self._winner("classes_").classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns, if the winner counts them."""
        return self._winner("n_features_in_").n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns, if the winner keeps them."""
        return self._winner("feature_names_in_").feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes metadata to the estimator's `fit`, the scorer and the splitter's `split`."""

        def from_fit(callee: str) -> MethodMapping:
            return MethodMapping().add(caller="fit", callee=callee)

        to_scorer = from_fit("score").add(caller="score", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(estimator=self.estimator, method_mapping=from_fit("fit"))
            .add(scorer=read_scorers(self)[0], method_mapping=to_scorer)
            .add(splitter=splitter_for_routing(self.cv), method_mapping=from_fit("split"))
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A pipeline may hold only a placeholder until the grid fills it.
        inner = deepcopy(get_tags(getattr(self, "best_estimator_", self.estimator)))
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.pairwise = inner.input_tags.pairwise
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags

    def _serve(self, method: str, X: Any, offset: Any = None) -> Any:
        alone = self._served_alone(method)
        if alone is None and self.mixture_.classes is not None:
            return self._mixed_output(method, X, offset)
        outputs = {name: getattr(m, method)(X) for name, m in self._members_for(X, offset).items()}
        if alone is not None:
            return outputs.popitem()[1]
        # Some regressors return a column where y was one.
        mixed = self.mixture_.combine({name: np.ravel(values) for name, values in outputs.items()})
        return mixed.reshape(np.shape(outputs[self.mixture_.members[0]]))

    def _served_alone(self, method: str) -> Any:
        check_is_fitted(self)
        if self.mixture_ is None:
            return self.best_estimator_
        first, *others = self.estimators_
        is_clipped = self.mixture_.prediction_range is not None
        is_plain = not others and not is_clipped and hasattr(first, method)
        return first if is_plain else None

    def _winner(self, wanted: str) -> Any:
        self._check_refit(wanted)
        check_is_fitted(self)
        return self.best_estimator_

    def _check_refit(self, wanted: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"{wanted} needs a refitted model, but this search was initialized with "
                "`refit=False`: set refit=True, or fit best_params_ yourself."
            )

    def _members_for(self, X: Any, offset: Any) -> dict[Any, Any]:
        self._check_refit("certify")
        return super()._members_for(X, offset)

    def _refit_winner(self, runner: Runner) -> Model:
        """In this process, where it has all its threads and an error keeps its traceback."""
        assert runner.scorer is not None
        scorer = replace(runner.scorer, raises=True)
        alone = replace(runner, objective=None, workers=Workers(1), scorer=scorer)
        [fit] = alone.run([Job(self.best_index_, None)])
        self.best_estimator_, self.refit_time_ = fit.model.estimator, fit.fit_time
        return fit.model

    def _find_obstacle(
        self, cross_validation: CrossValidation, target: Target, winner: int | None
    ) -> str | None:
        """What the fits showed to stand in the way of a mixture."""
        left_out, classes = cross_validation.left_out(), target.classes
        if winner in left_out or len(left_out) == len(cross_validation.fits):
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

    def _guard(
        self, runner: Runner, metrics: Sequence[str], has_threshold: bool
    ) -> ScoringGuard | None:
        if (self.scoring is None and not has_threshold) or not hasattr(self, "best_index_"):
            return None
        assert runner.scorer is not None
        table = self.cv_results_
        # A metric that cannot score a mixture must not stop the search.
        function = read_scorers(copy(self).set_params(error_score=np.nan))[0]
        ranked = table[f"rank_test_{metrics[0]}"].argsort(kind="stable").tolist()
        known = {i: {m: table[f"mean_test_{m}"][i] for m in metrics} for i in runner.learners}
        scorer = replace(runner.scorer, function=function, raises=False)
        return ScoringGuard(
            scorer, runner, metrics, [self.best_index_, *ranked], known, has_threshold
        )
