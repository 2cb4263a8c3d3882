"""Reading a search's arguments: its candidates, its scorers, its metadata and what it can mix."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import column_or_1d, get_tags
from sklearn.utils.metadata_routing import process_routing

from starhull._runtime import Check, InputError, number, whole_number
from starhull.estimators._checks import check_each, either
from starhull.estimators._mixing_inputs import read_mixing_target
from starhull.estimators._search_results import check_refit
from starhull.fitting import Chooser, weight_keyword, weights_for_scorers
from starhull.losses import Softmax, Target
from starhull.mixing import check_options, read_costs

_DEFAULT_DRAWS = 10  # As in RandomizedSearchCV.
_MIXING_ARGUMENTS = ("loss", "target_range", "latency_budget")


def check_arguments(search: Any) -> None:
    """Those that nothing else would refuse before the fitting."""

    def reads_refit(refit: Any) -> bool | None:
        return isinstance(refit, bool | np.bool_ | str) or callable(refit) or None

    check_each(
        search,
        estimator=Check("an estimator", lambda estimator: getattr(estimator, "fit", None)),
        error_score=either(number("a number", lambda _: True), "raise"),
        refit=Check("True or False, a metric's name or a callable", reads_refit),
        verbose=Check("a whole number", lambda level: isinstance(level, Integral) or None),
    )


def list_settings(search: Any) -> list[dict[str, Any]]:
    """Each candidate's parameters, in the order that scikit-learn would try them."""
    grid, distributions, n_iter = search.param_grid, search.param_distributions, search.n_iter
    if (grid is None) == (distributions is None):
        raise InputError("Give either param_grid or param_distributions.")
    whole_number(1).unless_none("n_iter", n_iter)
    if grid is not None and n_iter is None:
        try:
            settings = list(ParameterGrid(grid))
        except TypeError as error:
            raise TypeError(f"{error} To draw from distributions, give n_iter.") from None
    else:
        space = distributions if grid is None else grid
        n_draws = n_iter or _DEFAULT_DRAWS
        settings = list(ParameterSampler(space, n_draws, random_state=search.random_state))
    if not settings:
        raise InputError("The grid holds no candidates: give at least one dict of parameters.")
    return settings


def read_scorers(search: Any) -> tuple[Any, dict[str, Any] | None]:
    """The scorer to call and, if `scoring` names several, each by its name."""
    scoring = search.scoring
    scorer = check_scoring(search.estimator, scoring, raise_exc=search.error_score == "raise")
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return scorer, None
    by_name = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    check_refit(search.refit, list(by_name))
    return scorer, {name: check_scoring(search.estimator, s) for name, s in by_name.items()}


class Metadata(NamedTuple):
    """The arguments of `fit`, by where they go. `weights` are those of the mixture's choice."""

    fit: Mapping[str, Any]
    score: Mapping[str, Any]
    split: Mapping[str, Any]
    weights: Any


def route_metadata(search: Any, scorers: Sequence[Any], params: Mapping[str, Any]) -> Metadata:
    params = {key: v.tocsr() if hasattr(v, "tocsr") else v for key, v in params.items()}
    weights = params.get("sample_weight")
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **params)
        return Metadata(routed.estimator.fit, routed.scorer.score, routed.splitter.split, weights)
    groups = params.pop("groups", None)
    if search.scoring is None:
        scorers = [search.estimator.score]
    score_params = weights_for_scorers(scorers, weights)
    if weights is None and any(key.endswith("__sample_weight") for key in params):
        weights = params.get(weight_keyword(search.estimator) or "")
    return Metadata(params, score_params, {"groups": groups}, weights)


def plan_mixing(
    search: Any, estimators: Sequence[Any], n_rows: int, y: Any, metadata: Metadata, costs: Any
) -> tuple[Target, Chooser | None, str | None]:
    """The target, how to choose a mixture if there can be one, and else any reason to warn of.

    A search that sets an argument of mixing is refused where it cannot mix.
    """
    check_options(search.max_models, search.q_penalty)
    costs = None if costs is None else read_costs(costs, list(range(len(estimators))))
    unmixable = Target(np.full(n_rows, np.nan))
    groups: Any = metadata.split.get("groups")
    mixing_arguments = [name for name in _MIXING_ARGUMENTS if getattr(search, name) is not None]
    kinds = {get_tags(estimator).estimator_type for estimator in estimators}
    y = None if y is None or hasattr(y, "tocsr") else _as_column(y)
    if y is None or kinds not in ({"classifier"}, {"regressor"}):
        if mixing_arguments:
            raise InputError(
                f"{mixing_arguments[0]} applies to mixtures, which need classifiers or regressors "
                "of one target column: leave it out."
            )
        return unmixable, None, None
    classify = kinds == {"classifier"}
    loss = _default_loss(estimators, classify) if search.loss is None else search.loss
    try:
        target, objective = read_mixing_target(
            y,
            loss,
            estimators,
            classify=classify,
            sample_weight=metadata.weights if np.ndim(metadata.weights) else None,
            groups=groups if np.size(groups) == n_rows else None,
            target_range=search.target_range,
        )
        chooser = search._chooser(target, objective, list(range(len(estimators))), costs)
    except (TypeError, ValueError) as error:
        if mixing_arguments:
            raise
        return unmixable, None, str(error)
    return target, chooser, None


def _as_column(y: Any) -> np.ndarray | None:
    """None for several targets, or for rows of different lengths."""
    try:
        return column_or_1d(y)
    except ValueError:
        return None


def _default_loss(estimators: Sequence[Any], classify: bool) -> Any:
    if not classify:
        return "squared_error"
    has_only_margins = (
        not hasattr(e, "predict_proba") and hasattr(e, "decision_function") for e in estimators
    )
    return Softmax() if any(has_only_margins) else "log_loss"
