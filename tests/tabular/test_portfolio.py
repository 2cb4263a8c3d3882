import numpy as np
import pytest

from starhull.estimators._export import export
from starhull.tabular._portfolio import default_portfolio


def awkward_matrix(n):
    """A signal, a timestamp, a column with no values and a category with gaps."""
    rng = np.random.default_rng(0)
    codes = np.where(np.arange(n) % 4 == 0, np.nan, rng.integers(3, size=n))
    return np.column_stack([rng.normal(size=n), 1.7e9 + rng.random(n), np.full(n, np.nan), codes])


def fitted(X, y, is_categorical, loss):
    portfolio = default_portfolio(
        X, is_categorical, classify=loss == "log_loss", loss=loss, n_train=len(y), seed=0
    )
    for name, pipeline in portfolio:
        # A few trees show the same behaviour as many.
        if name.startswith(("boosting", "extra_trees")):
            pipeline[-1].set_params(**{"max_iter" if name[0] == "b" else "n_estimators": 5})
        yield name, pipeline.fit(X, y)


@pytest.mark.parametrize("n", [4, 60])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "absolute_error", "poisson"])
def test_every_candidate_fits_awkward_rows_and_exports(n, loss):
    X = awkward_matrix(n)
    y = (X[:, 0] > 0).astype(int)
    y[0] = 2  # A class with one row
    new = np.array([[np.nan, np.nan, 1.0, 7.0], [1e9, 0.0, np.nan, 0.0]])
    for name, pipeline in fitted(X, y, [False, False, False, True], loss):
        exported = export(pipeline, X)
        np.testing.assert_allclose(exported.predict(new), pipeline.predict(new), 1e-6, 1e-9, name)


def test_a_far_outlier_is_not_extrapolated():
    X = awkward_matrix(60)[:, :1]
    for name, pipeline in fitted(X, X[:, 0], [False], "squared_error"):
        assert np.abs(pipeline.predict([[1e12], [-1e12]])).max() < 2 * np.abs(X).max(), name


def test_many_categories_make_few_columns():
    X = np.arange(400.0).reshape(-1, 1) % 200
    _, linear = next(fitted(X, X[:, 0], [True], "squared_error"))
    assert linear[-1].n_features_in_ == 50
