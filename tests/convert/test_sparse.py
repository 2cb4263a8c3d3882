"""What an estimator does not record about its input: sparse rows, blanks and dates."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy.sparse import csr_matrix
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, QuantileTransformer
from xgboost import XGBRegressor

import starhull
from starhull import InputError

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.integers(1, 5, (200, 4)) * (RANDOM.random((200, 4)) < 0.5) * 1.0
SPARSE = csr_matrix(DENSE)
Y = 20 * (DENSE[:, 0] == 0) + DENSE @ [3, 1, -2, 0] + RANDOM.normal(size=200)


def xgboost():
    return XGBRegressor(n_estimators=8, n_jobs=1)


@pytest.fixture
def reload(tmp_path):
    def through_file(estimator, rows=None):
        starhull.save(estimator, tmp_path / "model", rows)
        return starhull.load(tmp_path / "model")

    return through_file


def assert_same(loaded, model, rows):
    np.testing.assert_allclose(loaded.predict(rows), model.predict(rows), atol=1e-3)


@pytest.mark.parametrize("given", [None, DENSE, SPARSE], ids=["none", "dense", "sparse"])
@pytest.mark.parametrize(
    "model",
    [
        xgboost(),
        make_pipeline(MaxAbsScaler(), xgboost()),
        LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1),
        Ridge(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_sparse_rows_are_read_as_the_estimator_reads_them(model, given, reload):
    model.fit(SPARSE, Y)
    assert_same(reload(model, given), model, SPARSE)


@pytest.mark.parametrize("given", [None, DENSE], ids=["none", "dense"])
def test_xgboost_keeps_dense_zeros_and_follows_a_sparse_step(given, reload):
    for model in (xgboost(), make_pipeline(OneHotEncoder(handle_unknown="ignore"), xgboost())):
        model.fit(DENSE, Y)
        assert_same(reload(model, given), model, DENSE)


def test_members_that_read_sparse_rows_differently(reload):
    members = {"trees": XGBRegressor(n_estimators=3, max_depth=1), "linear": Ridge()}
    frozen = [(name, FrozenEstimator(e.fit(SPARSE[:99], Y[:99]))) for name, e in members.items()]
    model = starhull.StarRegressor(frozen).fit(SPARSE[99:], Y[99:])
    assert len(model.estimators_) == 2
    assert_same(reload(model, SPARSE), model, SPARSE)
    with pytest.raises(InputError, match="save it again with those as X"):
        reload(model).predict(SPARSE)


def test_quantiles_that_skip_absent_entries_are_refused(reload):
    ranks = QuantileTransformer(n_quantiles=9, output_distribution="normal")
    model = make_pipeline(ranks, Ridge()).fit(SPARSE, Y)
    with pytest.raises(InputError, match="sparse rows"):
        reload(model).predict(SPARSE)


def test_a_blank_that_the_estimator_refuses_gets_no_prediction(reload):
    loaded = reload(GradientBoostingClassifier(n_estimators=2).fit(DENSE, Y > 10))
    with pytest.raises(InputError, match="no finite prediction"):
        loaded.predict([[np.nan, 0, 0, 0]])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_dates_that_were_never_checked_are_refused(reload):
    days = pd.DataFrame({"day": pd.date_range("2020", periods=200)})
    with pytest.raises(InputError, match="column of dates"):
        reload(LinearRegression().fit(days, Y)).predict(days)
