"""Finding classes without a converter before anything is fitted."""

import subprocess
import sys

import numpy as np
import pytest
from catboost import CatBoostRegressor
from scipy import stats
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from xgboost import XGBRegressor

import starhull
from starhull import ModelFileError, StarRegressor, StarSearchCV
from starhull.convert import find_unsupported

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X @ [1, 2, -1]
PIPELINE = Pipeline([("scale", "passthrough"), ("skip", None), ("model", Ridge())])


@pytest.mark.parametrize(
    "estimator",
    [
        PIPELINE,
        GradientBoostingRegressor(),
        RandomForestRegressor(),
        LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=LedoitWolf()),
        TransformedTargetRegressor(transformer=StandardScaler()),
        GridSearchCV(PIPELINE, {"scale": [None, StandardScaler()]}, cv=KFold()),
        RandomizedSearchCV(Ridge(), {"alpha": stats.uniform, "tol": stats.uniform(0, 1)}),
        StarRegressor([("a", XGBRegressor()), ("b", CatBoostRegressor()), ("c", "drop")]),
    ],
)
def test_supported_estimators(estimator):
    assert find_unsupported(estimator) is None


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsRegressor(),
        make_pipeline(PCA(), KNeighborsRegressor()),
        make_pipeline(ColumnTransformer([("few", PCA(1), [0, 1])]), Ridge()),
        make_pipeline(ColumnTransformer([("one", "drop", [0])], remainder=PCA()), Ridge()),
        make_pipeline(FeatureUnion([("none", "drop"), ("few", PCA())]), Ridge()),
        FrozenEstimator(make_pipeline(PCA(), Ridge()).fit(X, Y)),
        GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [2]}),
        TransformedTargetRegressor(KNeighborsRegressor()),
        StarRegressor([("near", KNeighborsRegressor())]),
    ],
)
def test_the_words_are_those_of_saving(estimator, tmp_path):
    reason = find_unsupported(estimator)
    with pytest.raises(ModelFileError) as refusal:
        starhull.save(estimator.fit(X, Y), tmp_path / "model", X)
    assert f"cannot hold {reason}. " in str(refusal.value)


@pytest.mark.parametrize(
    ("estimator", "path"),
    [
        (GridSearchCV(PIPELINE, [{"scale": ["passthrough", PCA()]}]), "'scale' (PCA)"),
        (StarSearchCV(PIPELINE, param_distributions={"scale": (PCA(),)}), "'scale' (PCA)"),
        (TransformedTargetRegressor(transformer=PowerTransformer()), "PowerTransformer"),
    ],
)
def test_search_grids_and_target_transformers(estimator, path):
    assert find_unsupported(estimator).startswith(f"{type(estimator).__name__} > {path}: ")


def test_converters_are_registered_in_a_new_process():
    code = (
        "from sklearn.linear_model import Ridge; import starhull.convert as convert; "
        "assert convert.find_unsupported(Ridge()) is None"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
