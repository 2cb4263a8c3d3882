"""Sending the arguments of `fit` to candidates and splitter, with metadata routing on or off."""

import warnings
from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from starhull._runtime import StarhullWarning
from starhull.selection import Candidate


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
) -> tuple[list[Candidate], dict[str, Any]]:
    """The candidates with their own arguments, and the arguments of the splitter."""
    params = {key: value for key, value in params.items() if value is not None}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(owner, "fit", **params)
        fit_params = {name: routed[_route_name(name)]["fit"] for name in _unfrozen(estimators)}
        split_params = routed["splitter"]["split"]
    else:
        split_params = {"groups": params.pop("groups", None)}
        fit_params = _broadcast(_unfrozen(estimators), params)
    candidates = [Candidate(name, e, fit_params.get(name, {})) for name, e in estimators.items()]
    return candidates, split_params


def _route_name(name: str) -> str:
    return f"estimators__{name}"  # A candidate may be called "splitter".


def _unfrozen(estimators: Mapping[str, Any]) -> dict[str, Any]:
    return {name: e for name, e in estimators.items() if not isinstance(e, FrozenEstimator)}


def _broadcast(estimators: Mapping[str, Any], params: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Without routing, every candidate gets every argument, and weights if it can take them."""
    weights = params.pop("sample_weight", None)
    fit_params = {name: dict(params) for name in estimators}
    if weights is None:
        return fit_params
    unweighted = []
    for name, estimator in estimators.items():
        if key := weight_key(estimator):
            fit_params[name][key] = weights
        else:
            unweighted.append(name)
    if unweighted:
        warnings.warn(
            f"{unweighted} take no sample_weight, so they are fitted unweighted. The weights "
            "still count when the mixture is chosen.",
            StarhullWarning,
            stacklevel=4,
        )
    return fit_params


def weight_key(estimator: Any) -> str | None:
    """The argument of `fit` that carries sample weights to the estimator or its last step."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        key = weight_key(last)
        return key and f"{step}__{key}"
    parameters = signature(estimator.fit).parameters
    passes_on = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    return "sample_weight" if "sample_weight" in parameters or passes_on else None
