"""Each converter against the estimator itself, on rows that the check never saw."""

from contextlib import nullcontext

import lightgbm
import numpy as np
import pytest
from sklearn import dummy, ensemble, linear_model, preprocessing, svm, tree
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, make_pipeline

import starhull
from starhull.losses import Brier, Hinge, Softmax, Squared
from tests.logistic import logistic_regression_cv

NAN = np.nan


def make_rows(seed, *, missing, fresh=False):
    """Three numeric columns, one with ties, then two of category codes."""
    random = np.random.default_rng(seed)
    n = 300
    X = random.normal(size=(n, 5)) * (3 if fresh else 1)
    X[:, 2] = np.maximum(X[:, 2].round(), 0)
    X[:, 3] = random.choice([0, 1, 2, 4, 7, 9], n, p=[0.3, 0.02, 0.3, 0.2, 0.16, 0.02])
    X[:, 4] = random.integers(0, 2, n)
    if fresh:
        X[::2, 3] = random.integers(0, 12, n // 2)
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + 2 * np.isin(X[:, 3], [0, 4]) + random.normal(size=n)
    if missing:
        for column in (0, 1, 3, 4) if fresh else (0, 3):
            X[random.random(n) < 0.1, column] = NAN
    return X, signal


def make_target(signal, n_classes):
    if n_classes is None:
        return np.exp(signal / 3)
    return np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / n_classes))


def assert_same(estimator, path, X, fresh):
    starhull.save(estimator, path / "model", X, keep_rows=True)
    loaded = starhull.load(path / "model")
    methods = [name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)]
    for method in [*methods[:1], "predict"]:
        expected = getattr(estimator, method)(fresh)
        np.testing.assert_allclose(getattr(loaded, method)(fresh), expected, rtol=1e-8, atol=1e-8)


def check(estimator, path, *, n_classes=None, missing=False, fresh=True, **fit):
    X, signal = make_rows(0, missing=missing)
    fitted = clone(estimator).fit(X, make_target(signal, n_classes), **fit)
    assert_same(fitted, path, X, make_rows(1, missing=missing, fresh=True)[0] if fresh else X)


def on_codes(encoder):
    return ColumnTransformer([("codes", encoder, [3, 4])])


def ordinal(**settings):
    return preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-2, encoded_missing_value=-5, **settings
    )


@pytest.mark.parametrize(
    "transformer",
    [
        preprocessing.StandardScaler(),
        preprocessing.StandardScaler(with_mean=False),
        preprocessing.StandardScaler(with_std=False),
        preprocessing.RobustScaler(),
        preprocessing.RobustScaler(with_centering=False, with_scaling=False),
        preprocessing.MaxAbsScaler(clip=True),
        preprocessing.MinMaxScaler((-1, 2), clip=True),
        preprocessing.QuantileTransformer(n_quantiles=40),
        preprocessing.QuantileTransformer(n_quantiles=40, output_distribution="normal"),
        preprocessing.FunctionTransformer(np.square),
        Nystroem(n_components=30, random_state=0),
        Nystroem(kernel_params={"gamma": 0.01}, n_components=30, random_state=0),
        FeatureUnion(
            [("a", "passthrough"), ("b", "drop"), ("c", Nystroem(gamma=0.3, n_components=5))],
            transformer_weights={"c": 3},
        ),
        ColumnTransformer(
            [
                ("a", preprocessing.StandardScaler(), slice(0, 2)),
                ("b", preprocessing.MinMaxScaler(), [False, True, True, False, False]),
                ("c", preprocessing.RobustScaler(), []),
                ("d", "drop", [-1]),
            ],
            remainder="passthrough",
            transformer_weights={"a": 0.5},
        ),
        "passthrough",
    ],
    ids=str,
)
def test_numeric_transformers(transformer, tmp_path):
    check(make_pipeline(transformer, linear_model.Ridge()), tmp_path)


@pytest.mark.parametrize("extrapolation", ["constant", "linear", "continue", "periodic"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"degree": 2, "include_bias": False}, {"knots": "quantile"}, {"degree": 4, "n_knots": 7}],
    ids=str,
)
def test_splines(extrapolation, settings, tmp_path):
    splines = preprocessing.SplineTransformer(
        extrapolation=extrapolation, handle_missing="zeros", **settings
    )
    check(make_pipeline(splines, linear_model.Ridge()), tmp_path, missing=True)


@pytest.mark.parametrize(
    "transformer",
    [
        SimpleImputer(),
        SimpleImputer(strategy="median", add_indicator=True),
        SimpleImputer(strategy="constant", fill_value=-1),
        MissingIndicator(features="all"),
        on_codes(ordinal()),
        on_codes(ordinal(min_frequency=40)),
        on_codes(ordinal(max_categories=3)),
        on_codes(preprocessing.TargetEncoder()),
    ],
    ids=str,
)
def test_missing_values_and_categories(transformer, tmp_path):
    check(make_pipeline(transformer, linear_model.Ridge()), tmp_path, missing=True)


@pytest.mark.parametrize("unknown", ["ignore", "infrequent_if_exist", "warn"])
@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
@pytest.mark.parametrize("rare", [{}, {"min_frequency": 15}, {"max_categories": 3}], ids=str)
def test_one_hot_encoder(unknown, drop, rare, tmp_path):
    encoder = preprocessing.OneHotEncoder(handle_unknown=unknown, drop=drop, **rare)
    warns = drop is not None or unknown == "warn"
    with pytest.warns(UserWarning, match="Found unknown categories") if warns else nullcontext():
        check(make_pipeline(on_codes(encoder), linear_model.Ridge()), tmp_path, missing=True)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_target_encoder_with_classes(n_classes, tmp_path):
    model = make_pipeline(
        on_codes(preprocessing.TargetEncoder()), linear_model.LogisticRegression()
    )
    check(model, tmp_path, n_classes=n_classes, missing=True)


@pytest.mark.parametrize("keep", [False, True])
def test_a_column_that_was_empty_in_training(keep, tmp_path):
    X, y = make_rows(0, missing=True)
    X[:, 1] = NAN
    imputer = SimpleImputer(keep_empty_features=keep, add_indicator=True)
    with nullcontext() if keep else pytest.warns(UserWarning, match="Skipping features"):
        fitted = make_pipeline(imputer, linear_model.Ridge()).fit(X, y)
        assert_same(fitted, tmp_path, X, make_rows(1, missing=True)[0])


@pytest.mark.parametrize(
    "model",
    [
        *[
            getattr(linear_model, name)()
            for name in [
                "ARDRegression",
                "BayesianRidge",
                "ElasticNet",
                "ElasticNetCV",
                "GammaRegressor",
                "HuberRegressor",
                "Lars",
                "LarsCV",
                "Lasso",
                "LassoCV",
                "LassoLars",
                "LassoLarsCV",
                "LassoLarsIC",
                "LinearRegression",
                "PoissonRegressor",
                "QuantileRegressor",
                "RidgeCV",
                "SGDRegressor",
                "TweedieRegressor",
            ]
        ],
        linear_model.TheilSenRegressor(max_subpopulation=50),
        linear_model.TweedieRegressor(power=1.5),
        linear_model.Ridge(fit_intercept=False),
        svm.LinearSVR(C=0.01, random_state=0),
        dummy.DummyRegressor(strategy="median"),
        ensemble.GradientBoostingRegressor(n_estimators=5),
        GridSearchCV(linear_model.Ridge(), {"alpha": [1, 10]}),
        *[
            TransformedTargetRegressor(linear_model.Ridge(), **target)
            for target in (
                {"transformer": preprocessing.StandardScaler()},
                {"transformer": preprocessing.RobustScaler()},
                {"transformer": preprocessing.MinMaxScaler()},
                {"func": np.log1p, "inverse_func": np.expm1},
                {},
            )
        ],
    ],
    ids=str,
)
def test_regressors(model, tmp_path):
    check(model, tmp_path)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        logistic_regression_cv(cv=2, l1_ratios=(0,), scoring="neg_log_loss"),
        linear_model.RidgeClassifier(),
        linear_model.RidgeClassifierCV(),
        linear_model.SGDClassifier(random_state=0),
        linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0),
        svm.LinearSVC(),
        LinearDiscriminantAnalysis(),
        dummy.DummyClassifier(),
        dummy.DummyClassifier(strategy="most_frequent"),
        ensemble.GradientBoostingClassifier(n_estimators=5),
    ],
    ids=str,
)
def test_classifiers(model, n_classes, tmp_path):
    check(model, tmp_path, n_classes=n_classes)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize(
    ("module", "name", "settings"),
    [
        (tree, "DecisionTree", {}),
        (tree, "DecisionTree", {"min_samples_split": 1000}),
        (tree, "ExtraTree", {"max_leaf_nodes": 20}),
        (ensemble, "RandomForest", {"n_estimators": 6}),
        (ensemble, "ExtraTrees", {"n_estimators": 6, "min_samples_leaf": 3}),
        (ensemble, "HistGradientBoosting", {"max_iter": 8}),
        (ensemble, "HistGradientBoosting", {"max_iter": 8, "categorical_features": [3, 4]}),
        (ensemble, "HistGradientBoosting", {"max_iter": 2, "categorical_features": [3]}),
        (lightgbm, "LGBM", {"n_estimators": 8, "verbose": -1, "n_jobs": 1}),
    ],
)
def test_trees(module, name, settings, n_classes, tmp_path):
    kind = getattr(module, name + ("Classifier" if n_classes else "Regressor"))
    check(kind(random_state=0, **settings), tmp_path, n_classes=n_classes, missing=True)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "absolute_error"])
def test_boosting_losses(loss, tmp_path):
    check(ensemble.HistGradientBoostingRegressor(loss=loss, max_iter=5), tmp_path, missing=True)


@pytest.mark.parametrize("seed", range(12))
def test_boosting_treats_unseen_categories_as_missing_without_check_rows(seed, tmp_path):
    X, y = make_rows(seed, missing=seed % 2)
    model = ensemble.HistGradientBoostingRegressor(max_iter=10, categorical_features=[3, 4])
    assert_same(model.fit(X, y), tmp_path, None, make_rows(9, missing=True, fresh=True)[0])


@pytest.mark.parametrize(
    "settings",
    [{}, {"objective": "poisson"}, {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}],
)
def test_lightgbm_categories_and_objectives(settings, tmp_path):
    model = lightgbm.LGBMRegressor(
        n_estimators=8, min_data_per_group=5, verbose=-1, n_jobs=1, **settings
    )
    check(model, tmp_path, missing=True, categorical_feature=[3, 4])


def test_trees_round_to_float32_as_scikit_learn_does(tmp_path):
    X = 1 + np.arange(40)[:, None] * 2.0**-20
    fitted = ensemble.ExtraTreesRegressor(3, random_state=0).fit(X, np.arange(40))
    assert_same(fitted, tmp_path, X, 1 + np.arange(5000)[:, None] * 2.0**-27)


def mixed(kind, members, weights, **settings):
    """A fitted Star estimator in which every member counts, whatever the data would choose."""
    star = kind([(name, FrozenEstimator(member)) for name, member in members.items()])
    star.estimators_ = [member for _, member in star.estimators]
    star.named_estimators_ = dict(star.estimators)
    names, risks = list(members), np.zeros(len(members))
    star.mixture_ = starhull.Mixture(
        members=names, weights=np.array(weights), best=names[0], risk=0, risks=risks, **settings
    )
    return star


def test_star_regressor_clips_its_members(tmp_path):
    X, y = make_rows(0, missing=False)
    members = {
        "ridge": linear_model.Ridge().fit(X, y),
        "tree": tree.DecisionTreeRegressor(max_depth=4).fit(X, y),
    }
    star = mixed(starhull.StarRegressor, members, [0.3, 0.7], loss=Squared(), target_range=(-1, 2))
    fresh = make_rows(1, missing=False, fresh=True)[0]
    assert members["ridge"].predict(fresh).max() > 2
    assert_same(star, tmp_path, X, fresh)


@pytest.mark.parametrize(
    ("n_classes", "loss"), [(2, Brier()), (2, Hinge()), (3, Brier()), (3, Softmax())]
)
def test_star_classifier_aligns_members_by_label(n_classes, loss, tmp_path):
    X, signal = make_rows(0, missing=False)
    y = make_target(signal, n_classes)
    backward = linear_model.LogisticRegression().fit(X, n_classes - 1 - y)
    backward.classes_ = backward.classes_[::-1]
    is_seen = y > n_classes - 3
    members = {
        "backward": backward,
        "partial": linear_model.LogisticRegression().fit(X[is_seen], y[is_seen]),
        "tree": tree.DecisionTreeClassifier(max_depth=3).fit(X[is_seen], y[is_seen]),
    }
    classes = np.arange(n_classes)
    star = mixed(starhull.StarClassifier, members, [0.5, 0.3, 0.2], loss=loss, classes=classes)
    assert_same(star, tmp_path, X, make_rows(1, missing=False, fresh=True)[0])
