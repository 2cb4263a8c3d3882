"""Converters for the tree models that treelite reads."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from starhull.convert._nodes import Ensemble
from starhull.convert._registry import Request, Unsupported, converts, package_of
from starhull.graph import Function, Part, Rescale, chain, probabilities

# Histogram boosting has at most 255 categories in a column.
_MAX_CATEGORIES = 256
_N_PROBE_ROWS = 2000


def _read(model: Any) -> Ensemble:
    import treelite

    readers = {
        "lightgbm": treelite.frontend.from_lightgbm,
        "sklearn": treelite.sklearn.import_model,
        "xgboost": treelite.frontend.from_xgboost,
    }
    try:
        return Ensemble(readers[package_of(model)](model))
    except (treelite.TreeliteError, NotImplementedError, TypeError, ValueError) as error:
        raise Unsupported(f"its trees cannot be read ({str(error).splitlines()[0]})") from error


def _inverse_link(ensemble: Ensemble, request: Request) -> Part:
    """Return the part that turns raw scores into predictions."""
    link = ensemble.postprocessor
    if request.method == "decision_function" or link in ("identity", "identity_multiclass"):
        return chain()
    if link == "exponential":
        return Function("exp")
    if link == "sigmoid" and request.method == "predict":
        return Function("logistic")
    if link in ("sigmoid", "softmax") and request.method == "predict_proba":
        slope = np.full(ensemble.n_outputs, ensemble.sigmoid_slope)
        return chain(Rescale(slope, 0 * slope), probabilities(ensemble.n_outputs))
    raise Unsupported(f"its objective's link, {link!r}, is not supported; choose another objective")


@converts("ExtraTreesClassifier", "ExtraTreesRegressor")
@converts("RandomForestClassifier", "RandomForestRegressor")
@converts("GradientBoostingClassifier", "GradientBoostingRegressor")
def _float32_trees(model: Any, request: Request) -> Part:
    ensemble = _read(model)
    return chain(ensemble.to_part({}, float32=True), _inverse_link(ensemble, request))


@converts("DecisionTreeClassifier", "DecisionTreeRegressor")
@converts("ExtraTreeClassifier", "ExtraTreeRegressor")
def _single_tree(tree: Any, request: Request) -> Part:
    # treelite reads only ensembles.
    forest = (RandomForestClassifier if hasattr(tree, "classes_") else RandomForestRegressor)(1)
    forest.estimators_, forest.n_classes_ = [tree], getattr(tree, "n_classes_", 1)
    forest.n_features_in_, forest.n_outputs_ = tree.n_features_in_, tree.n_outputs_
    return _float32_trees(forest, request)


@converts("LGBMClassifier", "LGBMRegressor", package="lightgbm")
def _lightgbm(model: Any, request: Request) -> Part:
    if model.booster_.pandas_categorical:
        raise Unsupported("it was fitted on pandas categories; put an OrdinalEncoder before it")
    if model.get_params().get("zero_as_missing"):
        raise Unsupported("zero_as_missing is not supported")
    ensemble = _read(model.booster_)
    return chain(ensemble.to_part(ensemble.split_categories()), _inverse_link(ensemble, request))


@converts("XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor", package="xgboost")
def _xgboost(model: Any, request: Request) -> Part:
    booster = model.get_booster()
    if model.booster not in (None, "gbtree"):
        raise Unsupported(f"booster={model.booster!r} is not supported; use 'gbtree'")
    if model.missing is not None and not np.isnan(model.missing):
        raise Unsupported(f"missing={model.missing!r} is not supported; use NaN for missing values")
    if "c" in (booster.feature_types or ()):
        raise Unsupported("it has categorical features; encode them as numbers in an earlier step")
    if request.method == "predict_proba" and model.objective == "binary:logitraw":
        raise Unsupported("'binary:logitraw' gives no probabilities; use 'binary:logistic'")
    # After early stopping the booster keeps later trees, which `predict` does not use.
    if hasattr(model, "best_iteration"):
        booster = booster[: model.best_iteration + 1]
    return _float32_trees(booster, request)


@converts("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
def _histogram_boosting(model: Any, request: Request) -> Part:
    ensemble = _read(model)
    categories = ensemble.split_categories()
    # Repeat until stable: a new category in one column can make other splits reachable.
    growing = bool(categories)
    while growing:
        found = _unlisted_categories(model, ensemble, categories, request.rows)
        categories = {j: np.union1d(known, found[j]) for j, known in categories.items()}
        growing = any(len(new) for new in found.values())
    return chain(ensemble.to_part(categories), _inverse_link(ensemble, request))


def _unlisted_categories(
    model: Any, ensemble: Ensemble, categories: dict[int, np.ndarray], seen: np.ndarray
) -> dict[int, np.ndarray]:
    """Find the categories that the model saw in training but that appear in no split.

    They go right at every split, while unknown categories follow NaN. No public attribute tells
    the two apart, so we find a row where they differ and predict it with each candidate value.
    """
    # Infinity stands for such a category.
    trees = ensemble.to_part({j: np.r_[known, np.inf] for j, known in categories.items()})
    rows = ensemble.sample_rows(_N_PROBE_ROWS, categories)
    raw_predict = getattr(model, "decision_function", model.predict)
    found = {}
    for j, known in categories.items():
        unlisted, missing = rows.copy(), rows.copy()
        unlisted[:, j], missing[:, j] = np.inf, np.nan
        effects = np.abs(trees(unlisted) - trees(missing)).max(axis=1)
        nearby = np.arange(_MAX_CATEGORIES) + np.array([[0], [known.max(initial=0)]])
        candidates = np.setdiff1d(np.r_[nearby.ravel(), seen[np.isfinite(seen[:, j]), j]], known)
        probes = np.tile(missing[effects.argmax()], (len(candidates) + 1, 1))
        probes[1:, j] = candidates
        scores = raw_predict(probes).reshape(len(probes), -1)
        found[j] = candidates[(scores[1:] != scores[0]).any(axis=1)]
    return found
