"""Tables with ids and free text, as a user fits, saves and serves them."""

import builtins
import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import starhull
from starhull import InputError, StarhullWarning, plots
from tests.internals import use_candidates

GOOD, BAD = ["great", "lovely", "superb"], ["awful", "stale", "broken"]
FILLER = [a + b + c for a in "bdkm" for b in "aeiou" for c in "lnrs"]


def shops(n_rows, seed=0):
    """The review's tone and the shop, whose id is a number, each explain a third."""
    rng = np.random.default_rng(seed)
    tone, shop = rng.integers(2, size=n_rows), rng.integers(300, size=n_rows)
    reviews = [" ".join([*rng.choice(FILLER, 4), rng.choice(GOOD if t else BAD)]) for t in tone]
    size, effects = rng.normal(size=n_rows), np.random.default_rng(9).normal(size=300)
    y = 2 * tone + effects[shop] + size + 0.3 * rng.normal(size=n_rows)
    return pd.DataFrame({"review": reviews, "shop_id": shop, "size": size, "y": y})


@pytest.fixture(scope="module")
def few_candidates():
    with pytest.MonkeyPatch.context() as patch:
        use_candidates(patch, "linear", "lightgbm", "sparse_linear")
        yield


@pytest.fixture(scope="module")
def model(few_candidates):
    options = {"categorical": ["shop_id"], "holdout": 0.2, "independent": True}
    return starhull.fit_table(shops(2500), "y", **options, n_jobs=1)


def readings(frame, **kinds):
    table, constant = frame.assign(y=np.arange(len(frame)) / 3), [("mean", DummyRegressor())]
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):
        model = starhull.fit_table(table, "y", estimators=constant, independent=True, **kinds)
    return {column.name: column.reading for column in model.schema.columns}, model.summary.notes


def test_text_is_told_from_codes_and_categories():
    rng, table = np.random.default_rng(0), shops(600)
    table["uuid"] = [
        "-".join(rng.bytes(size).hex() for size in (4, 2, 2, 2, 6)) for _ in range(600)
    ]
    table["order"] = [f"ORDER-{at:05}" for at in range(600)]
    table["name"] = [" ".join(rng.choice(FILLER[:20], 2)) for _ in range(600)]
    table["town"] = rng.choice(FILLER[:70], 600)
    table["chinese"] = ["".join(map(chr, rng.integers(0x4E00, 0x4F00, 8))) for _ in range(600)]
    found, notes = readings(table)
    assert found["review"] == found["chinese"] == "free text"
    assert found["uuid"] == found["order"] == "an identifier: 600 values in 600 cells"
    assert found["name"].endswith("too rare to be named, also read as text")
    assert found["town"] == "70 categories"
    assert any("categorical='shop_id'" in note for note in notes)
    found, notes = readings(table, categorical=["shop_id", "name"], text=["order"])
    assert found["order"] == "free text"
    assert all(
        "categories" in found[name] and "text" not in found[name] for name in ("shop_id", "name")
    )
    assert not any("looks like a code" in note for note in notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "reveiw"}, "Is it 'review'"),
        ({"categorical": ["y"]}, "`categorical` names 'y', which is not a feature"),
        ({"text": ["review"], "drop": ["review"]}, "`text` names 'review', which is not a feature"),
    ],
)
def test_only_a_feature_can_be_named(options, message):
    with pytest.raises(InputError, match=message):
        starhull.fit_table(shops(50), "y", **options)


@pytest.mark.filterwarnings("ignore:Categories unseen.* 4 in 'shop_id'")
def test_the_text_and_the_ids_are_learnt(model):
    new = shops(1000, seed=1)
    assert np.mean((model.predict(new)["prediction"] - new.y) ** 2) < 0.25
    assert model.held_out.metrics["r2"] > 0.92
    assert model.evaluate(new).metrics["r2"] > 0.93
    ax = plots.importance(model, new, ax=Figure().add_subplot())
    rises = zip(ax.texts, ax.patches, strict=True)
    strong = {label.get_text() for label, bar in rises if bar.get_width() > 1}
    assert strong == {"review", "shop_id", "size"}


def test_a_row_is_predicted_alike_alone_and_from_any_file(model, tmp_path, monkeypatch):
    new = shops(40, seed=1)
    new.loc[3, "review"] = None
    expected = model.predict(new)["prediction"].to_numpy()
    model.save(tmp_path / "model")
    loaded = starhull.load(tmp_path / "model")
    new.to_csv(tmp_path / "new.csv", index=False)
    new.to_parquet(tmp_path / "new.parquet")
    monkeypatch.setattr(
        "starhull.tables._encoding.row_batches", lambda rows, _: (rows[:7], rows[7:])
    )
    for source in (tmp_path / "new.csv", tmp_path / "new.parquet", pl.from_pandas(new)):
        np.testing.assert_allclose(loaded.predict(source)["prediction"], expected, atol=1e-12)
    assert loaded.predict(new[5:6])["prediction"].item() == pytest.approx(expected[5], abs=1e-12)
    assert loaded.evaluate(new).metrics["mae"] == pytest.approx(np.abs(expected - new.y).mean())


@pytest.mark.parametrize("name", ["review", "shop_id"])
def test_a_missing_text_column_is_refused_as_any_other(model, name):
    renamed = shops(30, seed=1).rename(columns={name: f"{name}s"})
    for use in (model.predict, model.evaluate):
        with pytest.raises(InputError, match=f"no column '{name}'. Is it '{name}s'"):
            use(renamed)


def test_predicting_needs_neither_lightgbm_nor_scikit_learn(model, tmp_path):
    model.save(tmp_path / "model")
    shops(5).to_csv(tmp_path / "new.csv", index=False)
    code = (
        "import sys, starhull; starhull.load('model').predict('new.csv');"
        "print(*{'lightgbm', 'sklearn', 'scipy', 'numba'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == []


def test_a_table_of_text_alone_fits_and_its_estimator_saves(few_candidates, tmp_path):
    table = shops(400)
    X, y = table[["review"]], table.review.str.contains("|".join(GOOD))
    fitted = starhull.TableClassifier(n_jobs=1).fit(X[:300], y[:300])
    starhull.save(fitted, tmp_path / "model")
    assert (starhull.load(tmp_path / "model").predict(X[300:]) == y[300:]).all()


def test_texts_that_share_nothing_give_the_constant(few_candidates):
    texts = [chr(0x4E00 + at) for at in range(60)]
    table = pd.DataFrame({"note": texts, "y": np.random.default_rng(0).normal(size=60)})
    found = starhull.fit_table(table, "y", n_jobs=1).predict(table)["prediction"]
    np.testing.assert_allclose(found, table.y.mean(), atol=1e-9)


@pytest.mark.parametrize("keyword", ["estimators", "extra_estimators"])
def test_your_own_estimators_get_the_text(few_candidates, tmp_path, keyword):
    table, ridge = shops(600).drop(columns="shop_id"), [("ridge", Ridge())]
    without = starhull.fit_table(table, "y", estimators=ridge, drop=["review"])
    fitted = starhull.fit_table(table, "y", n_jobs=1, **{keyword: ridge})
    [line] = [line for line in fitted.summary.leaderboard if line.name == "ridge"]
    assert line.loss < 0.65 * without.summary.selection_loss
    fitted.save(tmp_path / "model")


def test_without_openmp_the_fit_goes_on_and_says_what_to_install(few_candidates, monkeypatch):
    def refusing(name, *arguments, whole=builtins.__import__, **options):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return whole(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", refusing)
    with pytest.warns(StarhullWarning, match="Install libgomp1") as caught:
        fitted = starhull.fit_table(shops(200), "y", n_jobs=1)
    assert len(caught) == 1
    assert {line.name for line in fitted.summary.leaderboard} == {"linear", "sparse_linear"}


def test_workers_threads_and_a_cluster_give_one_model(few_candidates, cluster_client, monkeypatch):
    from joblib import parallel_config

    table = shops(1200)

    def predictions(**options):
        fitted = starhull.fit_table(table, "y", categorical="shop_id", **options)
        return fitted.predict(table)["prediction"]

    expected = predictions(n_jobs=1)
    with cluster_client.as_current(), parallel_config("dask"):
        np.testing.assert_array_equal(predictions(), expected)
    monkeypatch.setattr("starhull.fitting._fit.ROWS_FOR_THREADS", 0)
    np.testing.assert_array_equal(predictions(n_jobs=3), expected)


def test_the_command_takes_the_columns_by_name(few_candidates, tmp_path, capsys):
    from starhull.cli import main

    shops(300).to_csv(table := tmp_path / "shops.csv", index=False)
    arguments = ["fit", str(table), "--target", "y", "-o", str(tmp_path / "model"), "--jobs", "1"]
    main(arguments)
    main(["show", str(tmp_path / "model"), "--details"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "Text review" in printed
    assert "--categorical shop_id" in printed
    main([*arguments, "--categorical", "shop_id", "--text", "review", "--json"])
    assert "categories" in json.dumps(json.loads(capsys.readouterr().out))
