"""Saved models against their estimators, on rows unlike those that they were checked on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn import preprocessing as prep
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import starhull
from starhull import ModelFileError

RANDOM = np.random.default_rng(0)
EVEN = 2.0 * RANDOM.integers(0, 15, (200, 2))
Y = RANDOM.normal(size=15)[EVEN[:, 0].astype(int) // 2] + np.sin(EVEN[:, 1])
# Odd numbers lie on the thresholds. The others are fractional, negative, too large or blank.
UNSEEN = RANDOM.choice(np.r_[-3:33, -0.5, 5.4, 6.4, 1e3, np.nan], (600, 2))


def lightgbm(**settings):
    small = {"min_child_samples": 2, "min_data_per_group": 2, "cat_smooth": 1}
    return LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1, **small, **settings)


def histogram(**settings):
    return HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2, **settings)


TREES = [
    DecisionTreeRegressor(random_state=0),
    histogram(),
    lightgbm(),
    XGBRegressor(n_estimators=3, n_jobs=1),
    CatBoostRegressor(iterations=3, verbose=0, allow_writing_files=False, thread_count=1),
]


@pytest.fixture
def assert_same(tmp_path):
    def compare(model, X, *unseen):
        starhull.save(model, tmp_path / "model", X)
        loaded = starhull.load(tmp_path / "model")
        for rows in unseen:
            np.testing.assert_allclose(loaded.predict(rows), model.predict(rows), 1e-5, 1e-5)
        return loaded

    return compare


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "step",
    [
        prep.StandardScaler(),
        prep.RobustScaler(),
        prep.MinMaxScaler((-0.3, 0.7), clip=True),
        prep.MaxAbsScaler(),
        prep.QuantileTransformer(n_quantiles=20),
        make_pipeline(SimpleImputer(add_indicator=True), prep.StandardScaler()),
        FeatureUnion([("a", prep.StandardScaler())], transformer_weights={"a": 0.3}),
        ColumnTransformer([("a", prep.MinMaxScaler(), [1]), ("b", prep.StandardScaler(), [0])]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_trees_after_each_kind_of_arithmetic(step, dtype, assert_same):
    X = EVEN.astype(dtype)
    # Histogram boosting splits between the values that it saw, and XGBoost on them.
    for trees in TREES if isinstance(step, prep.StandardScaler) else TREES[1::2]:
        model = clone(make_pipeline(step, trees)).fit(X, Y)
        assert_same(model, X, UNSEEN, UNSEEN.astype(np.float32))


def test_float32_arithmetic_needs_no_check_rows(assert_same):
    model = make_pipeline(prep.StandardScaler(), histogram()).fit(EVEN.astype(np.float32), Y)
    single = UNSEEN.astype(np.float32)
    assert (model.predict(single) != model.predict(UNSEEN)).any()
    assert_same(model, None, single, UNSEEN, UNSEEN.tolist())


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_each_column_of_a_frame_keeps_its_precision(kind, assert_same):
    X, unseen = (kind({"a": x[:, 0].astype(np.float32), "b": x[:, 1]}) for x in (EVEN, UNSEEN))
    double = kind({"a": UNSEEN[:, 0], "b": UNSEEN[:, 1]})
    scale = ColumnTransformer([(name, prep.StandardScaler(), [name]) for name in "ab"])
    assert_same(make_pipeline(scale, histogram()).fit(X, Y), X, unseen, double)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_rows_are_scaled_by_the_reciprocal(dtype, assert_same):
    X, unseen = (sparse.csr_matrix(x.astype(dtype)) for x in (EVEN, UNSEEN))
    for scaler in (prep.StandardScaler(with_mean=False), prep.MaxAbsScaler()):
        assert_same(make_pipeline(scaler, lightgbm()).fit(X, Y), X, unseen)


def test_a_step_that_works_in_place_leaves_the_rows_alone(assert_same):
    X = EVEN.copy()
    assert_same(make_pipeline(prep.StandardScaler(copy=False), Ridge()).fit(X.copy(), Y), X)
    np.testing.assert_array_equal(X, EVEN)


def test_lightgbm_drops_the_fraction_of_a_category(assert_same):
    model = make_pipeline(SimpleImputer(), lightgbm())
    model.fit(EVEN, Y, lgbmregressor__categorical_feature=[0, 1])
    assert_same(model, EVEN, UNSEEN)


def test_lightgbm_rounds_large_integers(assert_same):
    X, unseen = ((50 * np.nan_to_num(x)).astype(int) + 1_700_000_000 for x in (EVEN, UNSEEN))
    assert_same(lightgbm().fit(X, Y), X, unseen + RANDOM.integers(50, size=unseen.shape))


@pytest.mark.parametrize(
    "relabel", [lambda x: 1000 * x, lambda x: x / 5 - 2, lambda x: np.char.mod("%s", x)]
)
def test_histogram_boosting_keeps_every_category(relabel, assert_same):
    X, unseen = (pd.DataFrame(relabel(x), columns=["a", "b"]) for x in (EVEN, UNSEEN))
    model = histogram(categorical_features=["a", "b"], max_depth=2).fit(X, Y)
    assert_same(model, X[:1], X, unseen)


@pytest.mark.parametrize("extrapolation", ["continue", "linear", "constant", "periodic"])
@pytest.mark.parametrize("degree", [2, 3])
def test_splines_with_repeated_knots(extrapolation, degree, assert_same):
    X = EVEN % 3
    splines = prep.SplineTransformer(knots="quantile", degree=degree, extrapolation=extrapolation)
    unseen = np.linspace([-2, 4], [4, -2], 25)
    assert_same(make_pipeline(splines, Ridge()).fit(X, Y), X, unseen)


def towns(*blanks):
    return pd.DataFrame(
        {"town": np.resize(np.array(["Ely", "Rye", "Ely", *blanks], object), 200)}, dtype=object
    )


def one_hot(**settings):
    return prep.OneHotEncoder(handle_unknown="ignore", **settings)


@pytest.mark.parametrize("blanks", [(None,), (np.nan,), (None, np.nan), ()], ids=str)
@pytest.mark.parametrize(
    "encoder",
    [
        one_hot(),
        one_hot(max_categories=3),
        prep.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-2, encoded_missing_value=-5
        ),
        prep.TargetEncoder(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_encoders_tell_the_kinds_of_blank_apart(encoder, blanks, assert_same):
    X = towns(*blanks)
    model = make_pipeline(clone(encoder), Ridge()).fit(X, Y + X["town"].isna())
    unseen = towns(None, np.nan, "Hull")
    in_polars = pl.DataFrame({"town": ["Ely", None]})
    assert_same(model, X, unseen, unseen.astype("category"), unseen.astype("string"), in_polars)


@pytest.mark.parametrize("marker", [np.nan, None, pd.NA], ids=str)
def test_imputers_fill_only_their_kind_of_blank(marker, assert_same):
    X = towns(marker)
    imputer = SimpleImputer(missing_values=marker, strategy="most_frequent", add_indicator=True)
    indicator = MissingIndicator(missing_values=marker)
    unseen = towns(None, "Hull") if marker is None else towns(None, np.nan, "Hull")
    # MissingIndicator itself fails on pandas' NA.
    for steps in [[imputer, one_hot()], [indicator]][: 1 if marker is pd.NA else 2]:
        assert_same(make_pipeline(*steps, Ridge()).fit(X, Y + X["town"].isna()), X, unseen)


def test_categories_that_a_float_cannot_tell_apart_are_refused(assert_same):
    X = EVEN.astype(int) + 2**60
    with pytest.raises(ModelFileError, match="same number in float64"):
        assert_same(make_pipeline(one_hot(), Ridge()).fit(X, Y), X)


@pytest.mark.parametrize("wrap", [clone, lambda model: make_pipeline("passthrough", clone(model))])
@pytest.mark.parametrize("trees", TREES[1:], ids=lambda model: type(model).__name__)
def test_columns_keep_the_names_of_the_frame(trees, wrap, assert_same):
    X = pd.DataFrame(EVEN, columns=["lot area", "année_built"])
    model, backward = wrap(trees).fit(X, Y), X.iloc[:, ::-1]
    loaded = assert_same(model, backward, X)
    assert loaded.feature_names_in_ == list(X)
    np.testing.assert_array_equal(loaded.predict(backward), loaded.predict(X))


def test_lightgbm_fitted_on_an_array_has_no_names(assert_same):
    assert assert_same(lightgbm().fit(EVEN, Y), EVEN).feature_names_in_ is None


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, sparse.csr_array, pd.DataFrame, pl.DataFrame]
)
@pytest.mark.parametrize(
    ("is_wrong", "where"),
    [(lambda x: x == 7, "between"), (lambda x: x < 0, "outside"), (np.isnan, "with NaN")],
)
def test_the_check_probes_beyond_its_rows(is_wrong, where, form, assert_same):
    model = lightgbm().fit(EVEN, Y)

    def predict(X):
        X = X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)
        if (X[:, 0] % 2 != 0).any():
            raise ValueError("The first column is strict, which must not hide the second.")
        return model.booster_.predict(X) + is_wrong(X[:, 1])

    model.predict = predict
    with pytest.raises(ModelFileError, match=f"by up to 1 on .*{where}"):
        assert_same(model, form(EVEN))
