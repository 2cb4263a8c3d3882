"""Converters for tree models. treelite reads all but CatBoost's, which are exported as JSON."""

import json
from collections.abc import Mapping
from copy import copy, deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from starhull.convert._nodes import Ensemble, flatten_catboost
from starhull.convert._privacy import can_read_back_rows
from starhull.convert._registry import HoldsRows, Request, Unsupported, converts, package_of
from starhull.convert._transformers import GROUP_RARE_NAMES, category_lookup
from starhull.graph import (
    Clip,
    Function,
    Part,
    PerColumn,
    Product,
    Rescale,
    Select,
    Within,
    chain,
    identity,
    probabilities,
)

_LARGEST_FLOAT32_INTEGER = 2**24


def _read(model: Any) -> Ensemble:
    try:
        import treelite
    except OSError as error:
        raise Unsupported(
            "treelite, which reads its trees, cannot load the system's OpenMP library; install "
            "libgomp1 (apt), libgomp (dnf, apk) or libomp (brew)"
        ) from error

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
        return identity()
    if link == "exponential":
        return Function("exp")
    if link == "sigmoid" and request.method == "predict":
        return Function("logistic")
    if link in ("sigmoid", "softmax") and request.method == "predict_proba":
        slope = np.full(ensemble.n_outputs, ensemble.sigmoid_slope)
        return chain(Rescale(slope, 0 * slope), probabilities(ensemble.n_outputs))
    raise Unsupported(f"its objective's link, {link!r}, is not supported; choose another objective")


@converts("ExtraTreesClassifier", "RandomForestClassifier")
def _float32_trees(model: Any, request: Request) -> Part:
    ensemble = _read(model)
    return chain(ensemble.to_part({}, float32=True), _inverse_link(ensemble, request))


@converts("ExtraTreesRegressor", "RandomForestRegressor")
def _regression_forest(forest: Any, request: Request) -> Part:
    part, trees = _float32_trees(forest, request), [tree.tree_ for tree in forest.estimators_]
    if not request.keep_rows and can_read_back_rows(trees, request.rows):
        raise HoldsRows(
            "whole training rows can be read back from its leaves. Fit with min_samples_leaf=2"
        )
    return part


@converts("GradientBoostingClassifier", "GradientBoostingRegressor")
def _gradient_boosting(model: Any, request: Request) -> Part:
    part = _float32_trees(model, request)
    if not request.is_standalone:
        return part
    # These trees never learnt where a blank goes, so a row that has one gets no prediction.
    lowest = Select(np.zeros(part.output_width(request.width), int))
    return Product((part, chain(Function("row_minimum"), lowest, _ones(len(lowest.columns)))))


def _ones(width: int) -> Part:
    """1 in place of each number. NaN stays."""
    return Clip(np.ones(width), np.ones(width))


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
    categories = ensemble.split_categories()
    # LightGBM drops the fraction of a category.
    encoders = {
        j: chain(Function("trunc"), _positions(listed, request)) for j, listed in categories.items()
    }
    # It also rounds an array of integers to float32, which changes only large ones.
    is_integer = isinstance(request.example, np.ndarray) and request.example.dtype.kind in "iu"
    rounds = is_integer and np.abs(request.rows).max() > _LARGEST_FLOAT32_INTEGER
    return chain(
        Function("float32") if rounds else identity(),
        _encode_columns(encoders, request),
        ensemble.to_part(categories),
        _inverse_link(ensemble, request),
    )


def raw_scores(booster: Any, n_rounds: int, n_categories: np.ndarray) -> Part:
    """The sum of a LightGBM booster's first trees, whose categories are codes from 0."""
    import treelite

    with TemporaryDirectory(prefix="starhull-") as folder:
        path = Path(folder, "trees.txt")
        path.write_text(booster.model_to_string(n_rounds), "ascii", newline="\n")
        ensemble = Ensemble(treelite.frontend.load_lightgbm_model(path))
    in_splits = np.flatnonzero(booster.feature_importance("split", n_rounds) * n_categories)
    return ensemble.to_part({j: np.arange(n_categories[j]) for j in in_splits.tolist()})


def _positions(categories: np.ndarray, request: Request) -> Part:
    """Each category's position, and NaN for other values."""
    values = np.r_[np.arange(len(categories)), np.nan]
    return category_lookup(categories, values[:, None], False, request)


def _encode_columns(encoders: Mapping[int, Part], request: Request) -> Part:
    parts = tuple(encoders.get(j, identity()) for j in range(request.width))
    return PerColumn(parts) if encoders else identity()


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
    part = _float32_trees(booster, request)
    if not hasattr(request.example, "tocsr"):
        return part
    # To XGBoost, the entries that a sparse matrix leaves out are missing.
    limits = (np.full(request.width, limit) for limit in (np.finfo(float).tiny, np.inf))
    unless_zero = chain(Function("square"), Within(*limits), _ones(request.width))
    return chain(Product((identity(), unless_zero)), part)


@converts("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
def _histogram_boosting(model: Any, request: Request) -> Part:
    encoders, positions = {}, {}
    if model.is_categorical_ is not None:
        # Only this private encoder knows the categories that are in no split. treelite reads it
        # too, and takes them for integers, so it gets a copy that has their positions instead.
        model = copy(model)
        model._preprocessor = deepcopy(model._preprocessor)
        encoder = model._preprocessor.named_transformers_["encoder"]
        columns = np.flatnonzero(model.is_categorical_).tolist()
        for j, categories in zip(columns, encoder.categories_, strict=True):
            known = categories[categories == categories]  # NaN is missing, and not a category.
            if known.dtype == object:  # Its numbers are at most 255 codes.
                request.refuse_single_names(known, j, GROUP_RARE_NAMES)
            positions[j] = np.arange(len(known), dtype=np.float64)
            if len(known):
                encoders[j] = _positions(known, request)
        encoder.categories_ = list(positions.values())
    ensemble = _read(model)
    trees = ensemble.to_part(positions)
    return chain(_encode_columns(encoders, request), trees, _inverse_link(ensemble, request))


@converts("CatBoostClassifier", "CatBoostRegressor", package="catboost")
def _catboost(model: Any, request: Request) -> Part:
    for kind in ("cat", "text", "embedding"):
        if getattr(model, f"get_{kind}_feature_indices")():
            raise Unsupported(f"it has {kind}_features; encode them as numbers in an earlier step")
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        trees = flatten_catboost(json.loads(path.read_bytes()), request.width)
    loss = model.get_all_params()["loss_function"]
    if len(trees.bias) > 1 and loss != "MultiClass":
        raise Unsupported(f"{loss} has several outputs; use MultiClass, or one model per output")
    if request.method == "predict":
        link: Part = Function("exp") if loss.startswith(("Poisson", "Tweedie")) else identity()
    elif model.get_probability_threshold() == 0.5:
        link = probabilities(len(trees.bias))
    else:
        raise Unsupported("its probability threshold is not 0.5; apply yours to predict_proba")
    return chain(Function("float32"), trees, link)
