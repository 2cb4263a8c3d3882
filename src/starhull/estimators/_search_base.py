"""What a fitted search offers: scikit-learn's methods, answered by the mixture or the winner."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from starhull._runtime import InputError
from starhull.estimators._mixing import Mixing
from starhull.estimators._search_inputs import read_scorers


def _winner_has(method: str) -> Any:
    """Offers a method where scikit-learn's search would."""

    def check(search: "SearchBase") -> bool:
        search._check_refit(method)
        getattr(getattr(search, "best_estimator_", search.estimator), method)
        return True

    return available_if(check)


class SearchBase(Mixing, MetaEstimatorMixin, BaseEstimator):
    estimator: Any
    scoring: Any
    refit: Any
    cv: Any
    best_estimator_: Any
    multimetric_: bool
    scorer_: Any

    @_winner_has("predict")
    def predict(self, X: Any) -> Any:
        """The members' average, or the label with the highest mixed probability or score."""
        return self._serve("predict", X)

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
            return np.log(self._answer("predict_proba", X))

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

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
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
        if alone is None and self.scoring is None:
            metric = r2_score if self.mixture_.classes is None else accuracy_score
            return metric(y, self.predict(X), sample_weight=params.get("sample_weight"))
        if self.multimetric_ and not isinstance(self.refit, str):
            raise InputError("With several metrics, score needs refit to name one of them.")
        model = self if alone is None else alone
        if isinstance(self.scorer_, dict):
            if params:  # So far they are routed to the scorers together.
                params = process_routing(read_scorers(self)[0], "score", **params)[self.refit].score
            return self.scorer_[self.refit](model, X, y, **params)
        found = self.scorer_(model, X, y, **params)
        return found[self.refit] if self.multimetric_ else found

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
            .add(estimator=self.estimator, method_mapping=from_fit("fit"))
            .add(scorer=read_scorers(self)[0], method_mapping=to_scorer)
            .add(splitter=self.cv, method_mapping=from_fit("split"))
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

    def _serve(self, method: str, X: Any) -> Any:
        if (alone := self._served_alone(method)) is not None:
            return getattr(alone, method)(X)
        if self.mixture_.classes is not None:
            return self._answer(method, X)
        # Some regressors return a column where y was one.
        own = {name: member.predict(X) for name, member in self.named_estimators_.items()}
        mixed = self.mixture_.combine({name: np.ravel(values) for name, values in own.items()})
        return mixed.reshape(np.shape(own[self.mixture_.members[0]]))

    def _served_alone(self, method: str) -> Any:
        """The one estimator whose own answer is served, or None if members must be combined."""
        check_is_fitted(self)
        if self.mixture_ is None:
            return self.best_estimator_
        first, *others = self.estimators_
        is_clipped = self.mixture_._prediction_range is not None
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

    def _check_mixture(self) -> None:
        check_is_fitted(self)
        if self.mixture_ is None:
            raise InputError(
                "This search could not mix, so it has no frontier or certificate: that needs "
                "classifiers or regressors of one target column."
            )

    def _predict_members(self, X: Any) -> dict[Any, np.ndarray]:
        self._check_refit("certify")
        return super()._predict_members(X)
