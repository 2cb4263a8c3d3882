"""What `save` takes and refuses: labels, frames, text, sparse rows and unsupported parts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import starhull
from starhull import InputError, ModelFileError

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X @ [1, 2, -1]
SIGN = (Y > 0).astype(int)


@pytest.fixture
def reload(tmp_path):
    def through_file(estimator, rows=None):
        starhull.save(estimator, tmp_path / "model", rows)
        return starhull.load(tmp_path / "model")

    return through_file


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["007", "né\n"]),
        np.array(["1", "nan"], dtype=object),
        np.array([False, True]),
        np.array([-1, 1], dtype=np.int8),
        np.array([2**63, 2**63 + 1], dtype=np.uint64),
        np.array([1, 2], dtype=np.float32),
    ],
    ids=str,
)
def test_labels_keep_their_type(labels, reload):
    fitted = LogisticRegression().fit(X, labels[SIGN])
    np.testing.assert_array_equal(reload(fitted).predict(X), fitted.predict(X), strict=True)


def towns(kind):
    columns = {
        "town": ["Ely", "Rye", None, "1"] * 15,
        "size": [None, *X[1:, 0].tolist()],
        "rooms": list(range(60)),
    }
    return kind(columns)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_frames_with_text(kind, reload):
    steps = [
        ("text", OneHotEncoder(handle_unknown="ignore"), ["town"]),
        ("numbers", SimpleImputer(), ["size", "rooms"]),
    ]
    fitted = make_pipeline(ColumnTransformer(steps), Ridge()).fit(towns(kind), Y)
    loaded = reload(fitted, towns(kind))
    fresh = kind({"town": ["Hull", "1", None], "size": [1.0, None, 2.0], "rooms": [1, 2, 3]})
    shuffled = fresh[["rooms", "town", "size"]]
    np.testing.assert_allclose(loaded.predict(shuffled), fitted.predict(fresh))
    with pytest.raises(InputError, match=r"lacks the columns \['size'\]"):
        loaded.predict(fresh[["rooms", "town"]])
    with pytest.raises(InputError, match="'rooms' must hold numbers"):
        loaded.predict(kind({"town": ["Ely"], "size": [1.0], "rooms": ["many"]}))
    with pytest.raises(ModelFileError, match="as X"):
        reload(fitted)


def test_imputed_text_and_selected_names(reload):
    frame = towns(pd.DataFrame).astype({"town": "category", "rooms": "Int64"})
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    steps = [
        ("text", text, make_column_selector(dtype_include="category")),
        ("numbers", SimpleImputer(), slice("size", "rooms")),
    ]
    fitted = make_pipeline(ColumnTransformer(steps), Ridge()).fit(frame, Y)
    loaded = reload(fitted, frame[:8])
    np.testing.assert_allclose(loaded.predict(frame), fitted.predict(frame))
    with pytest.raises(InputError, match="not seen in training"):
        loaded.predict(frame.assign(town="Hull"))


@pytest.mark.parametrize("form", [sparse.coo_array, np.ndarray.tolist, np.float32, pd.DataFrame])
def test_other_forms_of_rows(form, reload):
    fitted = make_pipeline(StandardScaler(with_mean=False), Ridge()).fit(form(X), Y)
    predicted = reload(fitted, form(X)).predict(form(X))
    np.testing.assert_allclose(predicted, fitted.predict(form(X)), atol=1e-5)


def test_a_loaded_model_offers_only_what_it_can_do(reload):
    loaded = reload(RidgeClassifier().fit(X, SIGN))
    assert not hasattr(loaded, "predict_proba")
    assert loaded.predict(X[:0]).shape == (0,)
    np.testing.assert_array_equal(reload(loaded).decision_function(X), loaded.decision_function(X))
    with pytest.raises(InputError, match="X has 2 columns; the model takes 3"):
        loaded.predict(X[:, :2])
    with pytest.raises(InputError, match="no finite prediction"):
        loaded.predict([[0, 0, 0], [0, None, 0]])


class Doubling(Ridge):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (
            make_pipeline(ColumnTransformer([("few", PCA(1), [0, 1])]), Ridge()),
            Y,
            r"Pipeline > 'columntransformer' \(ColumnTransformer\) > 'few' \(PCA\)",
        ),
        (Doubling(), Y, "cannot hold Doubling"),
        (make_pipeline(FunctionTransformer(np.sin), Ridge()), Y, "holds no code"),
        (make_pipeline(Nystroem("poly", n_components=5), Ridge()), Y, "must be 'rbf'"),
        (make_pipeline(SimpleImputer(missing_values=0), Ridge()), Y, "must be NaN"),
        (Ridge(), X, "one target"),
        (RandomForestRegressor(2), X, "several targets"),
        (RandomForestClassifier(2), X > 0, "several targets"),
        (StandardScaler(), Y, "not a StandardScaler"),
        (RidgeClassifier(), SIGN.astype("datetime64[D]"), "labels must be"),
    ],
)
def test_what_cannot_be_held_is_named(estimator, y, message, tmp_path):
    with pytest.raises(ModelFileError, match=message):
        starhull.save(estimator.fit(X, y), tmp_path / "model", X)
    assert not list(tmp_path.iterdir())


def test_an_unfitted_estimator_is_refused(reload):
    with pytest.raises(ModelFileError, match="not fitted"):
        reload(Ridge())


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_model_that_predicts_otherwise_is_not_saved(offset, tmp_path):
    fitted = Ridge().fit(X, Y + offset)
    unpatched = fitted.predict
    fitted.predict = lambda rows: unpatched(rows) + 0.02
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(ModelFileError, match=r"differs from its predict by up to 0\.02"):
        starhull.save(fitted, tmp_path / "model", X)
    assert (tmp_path / "model").read_text() == "earlier"
