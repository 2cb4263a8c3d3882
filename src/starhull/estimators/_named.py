"""A base for estimators that hold (name, estimator) pairs."""

from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

from starhull.learners import check_candidates, is_estimator, named_pairs


class NamedEstimators(MetaEstimatorMixin, BaseEstimator):
    """Makes `name` and `name__parameter` parameters, as in scikit-learn's own ensembles."""

    estimators: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also each candidate and its own, as `name__parameter`."""
        params = super().get_params(deep=deep)
        for name, estimator in named_pairs(self.estimators) if deep else []:
            params[name] = estimator
            if is_estimator(estimator):
                params |= {f"{name}__{key}": v for key, v in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. `name=estimator` replaces a candidate, and `name="drop"` drops it."""
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in named_pairs(self.estimators)):
            self.estimators = [
                (name, params.pop(name, old)) for name, old in named_pairs(self.estimators)
            ]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [
            get_tags(e).input_tags for _, e in named_pairs(self.estimators) if is_estimator(e)
        ]
        # Candidates that cannot take the input are left out, so one that can is enough.
        tags.input_tags.allow_nan = any(i.allow_nan for i in inputs)
        tags.input_tags.sparse = any(i.sparse for i in inputs)
        tags.input_tags.positive_only = {i.positive_only for i in inputs} == {True}
        tags.input_tags.pairwise = {i.pairwise for i in inputs} == {True}
        return tags

    def _check_estimators(self) -> dict[str, Any]:
        """The candidates by name, without the dropped ones."""
        kind = get_tags(self).estimator_type
        return check_candidates(self.estimators, kind, self.get_params(deep=False))
