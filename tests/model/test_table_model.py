from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import starhull
from starhull import InputError, ModelFileError

TRAINING = pd.DataFrame({"size": np.arange(20.0) % 8, "town": ["Ely", "Rye", "Rye", "Ely"] * 5})
X = np.column_stack([TRAINING["size"], TRAINING["town"] == "Rye"])
IS_LARGE = X[:, 0] > 3
FITTED = LogisticRegression().fit(X, IS_LARGE)
COLUMNS = {"id": ["007", "=1"], "town": ["Rye", "Ely"], "size": [7, 0]}
EXPECTED = FITTED.predict_proba([[7, 1], [0, 0]])


@cache
def fitted(labels, kind):
    """The `kind` of the labels keeps the cache from taking False for 0."""
    table = TRAINING.assign(sold=[labels[int(is_large)] for is_large in IS_LARGE])
    options = {"task": "classification", "independent": True, "n_jobs": 1}
    return starhull.fit_table(table, "sold", estimators=[("line", LogisticRegression())], **options)


def reloaded(folder, labels=("no", "yes")):
    fitted(labels, type(labels[0])).save(folder / "model")
    return starhull.load(folder / "model")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("labels", [("01", "1"), (0, 1), (False, True), (0.5, 2.0)])
def test_a_frame_gives_a_frame_with_labels_as_typed(kind, labels, tmp_path):
    model = reloaded(tmp_path, labels)
    predicted = model.predict(kind(COLUMNS), keep=["id", "size"])
    names = [f"p_{label}" for label in labels]
    assert type(predicted) is kind
    assert list(predicted.columns) == ["id", "size", "prediction", *names]
    assert predicted["size"].to_list() == [7, 0]
    assert repr(predicted["prediction"].to_list()) == repr(list(labels[::-1]))
    np.testing.assert_allclose(predicted[names].to_numpy(), EXPECTED)
    assert model.predict(kind(COLUMNS)[:0]).shape == (0, 3)


def test_the_index_is_kept_and_the_input_left_alone(tmp_path):
    frame = pd.DataFrame(COLUMNS | {"prediction": [1, 2]}, index=[5, 5])
    predicted = reloaded(tmp_path).predict(frame)
    assert predicted.index.tolist() == [5, 5]
    assert predicted["prediction"].tolist() == ["yes", "no"]
    assert frame["prediction"].tolist() == [1, 2]


def test_a_path_gives_arrays(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "new.csv", index=False)
    predicted = reloaded(tmp_path).predict(tmp_path / "new.csv", keep="id")
    assert list(predicted) == ["id", "prediction", "p_no", "p_yes"]
    assert predicted["id"].tolist() == COLUMNS["id"]
    np.testing.assert_allclose(predicted["p_yes"], EXPECTED[:, 1])


@pytest.mark.parametrize(("name", "message"), [("p_no", "another name"), ("absent", "no column")])
def test_columns_that_cannot_be_kept(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reloaded(tmp_path).predict(pd.DataFrame(COLUMNS | {"p_no": [1, 2]}), keep=[name])


def test_labels_that_load_would_refuse_are_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("starhull.model._document._MAX_LABEL_CHARACTERS", 5)
    with pytest.raises(ModelFileError, match="Shorten"):
        reloaded(tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_graph_is_the_whole_function():
    rng = np.random.default_rng(0)
    shops = [f"shop {number}" for number in rng.permutation(3000) % 300]
    days = np.datetime64("2023-01-01") + rng.integers(800, size=3000)
    table = pd.DataFrame({"shop": shops, "day": days, "y": rng.lognormal(size=3000)})
    model = starhull.fit_table(
        table, "y", log_target=True, estimators=[("tree", DecisionTreeRegressor(max_depth=9))]
    )
    assert "weekday" in {feature.part for feature in model.schema.features}
    vocabulary = model.schema.reader.columns[model.schema.reader.names.index("shop")].vocabulary
    columns = np.column_stack([list(map(vocabulary.index, shops)), days.astype(float)])
    np.testing.assert_array_equal(
        model.document.from_columns(columns)[:, 0], model.predict(table)["prediction"]
    )
