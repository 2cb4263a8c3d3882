"""Sending the arguments of `fit` to candidates and splitter, with metadata routing on or off."""

from collections.abc import Mapping
from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from starhull.learners import EstimatorLearner, with_weights


def build_router(owner: Any, estimators: Mapping[str, Any], cv: Any) -> MetadataRouter:
    """The owner uses sample weights itself, to choose the mixture."""
    router = MetadataRouter(owner=type(owner).__name__).add_self_request(owner)
    router.add(splitter=cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    to_fit = MethodMapping().add(caller="fit", callee="fit")
    return router.add(
        **{_route_name(name): estimator for name, estimator in _unfrozen(estimators).items()},
        method_mapping=to_fit,
    )


def route(
    owner: Any, estimators: Mapping[str, Any], params: Mapping[str, Any]
) -> tuple[dict[str, EstimatorLearner], dict[str, Any]]:
    """The candidates with their own arguments, and the arguments of the splitter."""
    params = {key: value for key, value in params.items() if value is not None}
    if not get_config()["enable_metadata_routing"]:
        split_params = {"groups": params.pop("groups", None)}
        return with_weights(estimators, params.pop("sample_weight", None), params), split_params
    routed = process_routing(owner, "fit", **params)
    own = {name: routed[_route_name(name)]["fit"] for name in _unfrozen(estimators)}
    learners = {name: EstimatorLearner(e, own.get(name, {})) for name, e in estimators.items()}
    return learners, routed["splitter"]["split"]


def _route_name(name: str) -> str:
    return f"estimators__{name}"  # A candidate may be called "splitter".


def _unfrozen(estimators: Mapping[str, Any]) -> dict[str, Any]:
    return {name: e for name, e in estimators.items() if not isinstance(e, FrozenEstimator)}
