"""A base for estimators that hold (name, estimator) pairs."""

from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags

from starhull._runtime import InputError


class NamedEstimators(MetaEstimatorMixin, BaseEstimator):
    """Makes `name` and `name__parameter` parameters, as in scikit-learn's own ensembles."""

    estimators: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also each candidate and its own, as `name__parameter`."""
        params = super().get_params(deep=deep)
        for name, estimator in self._pairs() if deep else []:
            params[name] = estimator
            if _is_estimator(estimator):
                params |= {f"{name}__{key}": v for key, v in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. `name=estimator` replaces a candidate, and `name="drop"` drops it."""
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._pairs()):
            self.estimators = [(name, params.pop(name, old)) for name, old in self._pairs()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(e).input_tags for _, e in self._pairs() if _is_estimator(e)]
        # Candidates that cannot take the input are left out, so one that can is enough.
        tags.input_tags.allow_nan = any(i.allow_nan for i in inputs)
        tags.input_tags.sparse = any(i.sparse for i in inputs)
        tags.input_tags.positive_only = {i.positive_only for i in inputs} == {True}
        tags.input_tags.pairwise = {i.pairwise for i in inputs} == {True}
        return tags

    def _pairs(self) -> list[tuple[str, Any]]:
        """Empty if `estimators` is malformed: only `fit` may complain of that."""
        well_formed = isinstance(self.estimators, list | tuple) and all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
            for pair in self.estimators
        )
        return list(self.estimators) if well_formed else []

    def _check_estimators(self) -> dict[str, Any]:
        """The candidates by name, without the dropped ones."""
        kind = get_tags(self).estimator_type
        taken = set(self.get_params(deep=False))
        estimators = {}
        for name, estimator in self._pairs():
            if name in taken or "__" in name:
                raise InputError(
                    f"Rename the candidate {name!r}: names must be distinct, hold no '__', and "
                    f"differ from the arguments of {type(self).__name__}."
                )
            taken.add(name)
            if isinstance(estimator, str) and estimator == "drop":
                continue
            if not _is_estimator(estimator) or get_tags(estimator).estimator_type != kind:
                raise InputError(
                    f"The candidate {name!r} must be an instance of a scikit-learn {kind}; "
                    f"got {estimator!r}."
                )
            estimators[name] = estimator
        if not estimators:
            raise InputError(
                "estimators must be a list of (name, estimator) pairs, with at least one that is "
                "not dropped, such as [('first', model), ('second', other)]."
            )
        return estimators


def _is_estimator(thing: Any) -> bool:
    return hasattr(thing, "__sklearn_tags__") and not isinstance(thing, type)
