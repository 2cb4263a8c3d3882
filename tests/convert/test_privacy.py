"""A saved estimator holds no training row and no name that occurs once, unless that is allowed."""

import zipfile
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

import starhull
from starhull import ModelFileError, StarhullWarning
from starhull.model import category_codes

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 50, (120, 3)).astype(float)
Y = np.sin(X[:, 0] / 8) + X[:, 1] / 30 + 0.1 * RANDOM.normal(size=120)
SINGLE = [f"person{i}@example.com" for i in range(40)]
PEOPLE = pd.DataFrame({"size": X[:, 0], "who": SINGLE + ["ann", "bo"] * 40})
HOLDERS_OF_ROWS = [
    make_pipeline(Nystroem(gamma=1e-3, n_components=20, random_state=0), Ridge()),
    ExtraTreesRegressor(30, random_state=0),
]


def on_names(*steps):
    names = make_column_transformer((make_pipeline(*steps), ["who"]), remainder="passthrough")
    return make_pipeline(names, Ridge())


def stored_numbers(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        return np.concatenate([np.load(BytesIO(archive.read(name))).ravel() for name in names])


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        *[(model, X) for model in HOLDERS_OF_ROWS],
        (starhull.StarRegressor([("kernel", HOLDERS_OF_ROWS[0])], cv=2), X),
        (on_names(OneHotEncoder()), PEOPLE),
        (on_names(OneHotEncoder(min_frequency=2)), PEOPLE),
        (on_names(OrdinalEncoder()), PEOPLE),
        (on_names(TargetEncoder()), PEOPLE),
        (on_names(TargetEncoder()), PEOPLE.assign(who=np.arange(120) + 4_000_000)),
        (HistGradientBoostingRegressor(max_iter=2), PEOPLE.astype({"who": "category"})),
    ],
)
def test_training_data_is_saved_only_if_allowed(model, rows, tmp_path):
    fitted = clone(model).fit(rows, Y)
    with pytest.raises(ModelFileError, match="keep_rows=True") as refusal:
        starhull.save(fitted, tmp_path / "model", rows)
    assert "example.com" not in str(refusal.value)
    assert not list(tmp_path.iterdir())
    starhull.save(fitted, tmp_path / "model", rows, keep_rows=True)
    np.testing.assert_allclose(
        starhull.load(tmp_path / "model").predict(rows), fitted.predict(rows)
    )


@pytest.mark.parametrize("rows", [PEOPLE, PEOPLE[:40]])
def test_pooled_names_are_left_out_of_the_file(rows, tmp_path):
    encoder = OneHotEncoder(min_frequency=2, handle_unknown="infrequent_if_exist")
    fitted = on_names(encoder).fit(rows, Y[: len(rows)])
    starhull.save(fitted, tmp_path / "model", rows)
    assert not np.isin(category_codes(SINGLE), stored_numbers(tmp_path / "model")).any()
    loaded = starhull.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict(PEOPLE), fitted.predict(PEOPLE))


def test_names_are_counted_in_every_row(tmp_path):
    """The check on saving takes every other row of these, and so sees each name once."""
    rows = pd.DataFrame({"who": [np.nan, *(f"n{i // 2}" for i in range(2400))]}, dtype=object)
    fill = SimpleImputer(strategy="constant", fill_value="nobody")
    fitted = on_names(fill, TargetEncoder()).fit(rows, RANDOM.normal(size=len(rows)))
    starhull.save(fitted, tmp_path / "model", rows)


def test_a_forest_whose_leaves_are_means_is_saved(tmp_path):
    forest = ExtraTreesRegressor(30, min_samples_leaf=2, random_state=0).fit(X, Y)
    starhull.save(forest, tmp_path / "model", X)
    assert not np.isin(Y, stored_numbers(tmp_path / "model")).any()


@pytest.mark.parametrize("estimator", HOLDERS_OF_ROWS)
def test_a_table_model_holds_no_such_member_either(estimator, tmp_path):
    table = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    options = {"estimators": [("own", estimator)], "independent": True, "n_jobs": 1}
    with pytest.warns(StarhullWarning, match="keep_rows=True"):
        model = starhull.fit_table(table, "y", **options)
    with pytest.raises(ModelFileError, match="keep_rows=True"):
        model.save(tmp_path / "model")
    starhull.fit_table(table, "y", keep_rows=True, **options).save(tmp_path / "model")
