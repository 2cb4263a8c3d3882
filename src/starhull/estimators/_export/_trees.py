"""Tree models. treelite reads each library's trees; `_nodes` flattens them."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from starhull.estimators._export._linear import probabilities
from starhull.estimators._export._nodes import Ensemble
from starhull.estimators._export._registry import Request, Unsupported, chain, exports
from starhull.model._numeric import Link, Rescale
from starhull.model._part import Part

# Histogram boosting has at most 255 categories in a column.
_MAX_CATEGORIES = 256
_N_TRIAL_ROWS = 2000


def _read(model: Any) -> Ensemble:
    import treelite

    is_lightgbm = hasattr(model, "booster_")
    try:
        if is_lightgbm:
            return Ensemble(treelite.frontend.from_lightgbm(model.booster_))
        return Ensemble(treelite.sklearn.import_model(model))
    except (treelite.TreeliteError, NotImplementedError, TypeError, ValueError) as error:
        raise Unsupported(f"its trees cannot be read ({str(error).splitlines()[0]})") from error


def _finish(ensemble: Ensemble, request: Request) -> Part:
    """What turns the trees' sum into the prediction."""
    link = ensemble.postprocessor
    if request.method == "decision_function" or link in ("identity", "identity_multiclass"):
        return chain()
    if link == "exponential":
        return Link("exp")
    if link in ("sigmoid", "softmax") and request.method == "predict_proba":
        slope = np.full(ensemble.n_outputs, ensemble.sigmoid_slope)
        return chain(Rescale(slope, 0 * slope), probabilities(ensemble.n_outputs))
    raise Unsupported(f"its objective's link, {link!r}, is not supported")


@exports("ExtraTreesClassifier", "ExtraTreesRegressor")
@exports("RandomForestClassifier", "RandomForestRegressor")
@exports("GradientBoostingClassifier", "GradientBoostingRegressor")
def _forest(model: Any, request: Request) -> Part:
    if getattr(model, "n_outputs_", 1) > 1:
        raise Unsupported("it has several targets")
    ensemble = _read(model)
    trees = ensemble.to_part({}, float32=True)
    return chain(trees, _finish(ensemble, request))


@exports("DecisionTreeClassifier", "DecisionTreeRegressor")
@exports("ExtraTreeClassifier", "ExtraTreeRegressor")
def _single_tree(tree: Any, request: Request) -> Part:
    # treelite reads only ensembles.
    forest = (RandomForestClassifier if hasattr(tree, "classes_") else RandomForestRegressor)(1)
    forest.estimators_, forest.n_classes_ = [tree], getattr(tree, "n_classes_", 1)
    forest.n_features_in_, forest.n_outputs_ = tree.n_features_in_, tree.n_outputs_
    return _forest(forest, request)


@exports("LGBMClassifier", "LGBMRegressor", package="lightgbm")
def _lightgbm(model: Any, request: Request) -> Part:
    if model.booster_.pandas_categorical:
        raise Unsupported("it was fitted on pandas categories; put an OrdinalEncoder before it")
    if model.get_params().get("zero_as_missing"):
        raise Unsupported("zero_as_missing is not supported")
    ensemble = _read(model)
    return chain(ensemble.to_part(ensemble.listed_categories()), _finish(ensemble, request))


@exports("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
def _histogram_boosting(model: Any, request: Request) -> Part:
    ensemble = _read(model)
    categories = ensemble.listed_categories()
    if categories:
        # Infinity stands for a known category that no split lists.
        trial = ensemble.to_part({j: np.r_[listed, np.inf] for j, listed in categories.items()})
        rows = ensemble.rows_across_splits(_N_TRIAL_ROWS)
        random = np.random.default_rng(1)
        for j, listed in categories.items():
            rows[:, j] = random.choice(np.r_[listed, np.nan], len(rows))
        rows = np.vstack([request.rows, rows])
        for j, listed in categories.items():
            categories[j] = np.union1d(listed, _unlisted(model, trial, rows, j, listed))
    return chain(ensemble.to_part(categories), _finish(ensemble, request))


def _unlisted(
    model: Any, trial: Part, rows: np.ndarray, column: int, listed: np.ndarray
) -> np.ndarray:
    """The categories that the model knows, though no split lists them.

    They go right at every split, while unknown ones go the way of NaN. No public attribute tells
    the two apart, so we find the row for which it matters most and ask the model.
    """
    nearby = np.arange(_MAX_CATEGORIES) + np.array([[0], [listed.max(initial=0)]])
    seen = rows[:, column]
    candidates = np.setdiff1d(np.r_[nearby.ravel(), seen[~np.isnan(seen)]], listed)
    known, missing = rows.copy(), rows.copy()
    known[:, column], missing[:, column] = np.inf, np.nan
    effects = np.abs(trial(known) - trial(missing)).max(axis=1)
    probes = np.tile(missing[effects.argmax()], (len(candidates) + 1, 1))
    probes[1:, column] = candidates
    respond = getattr(model, "decision_function", model.predict)
    scores = respond(probes).reshape(len(probes), -1)
    return candidates[(scores[1:] != scores[0]).any(axis=1)]
