"""What the command reads and writes: parsing once, pipes, folders, and out-of-fold predictions."""

import io
import json
import re
from pathlib import Path
from zipfile import ZipFile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

import starhull
from starhull.cli import main
from tests.fitting.test_whole_portfolio import simulate
from tests.internals import use_candidates


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def one_stage_for_all_folds(monkeypatch):
    """The honest scores are then those of the saved predictions, and can be checked on them."""
    monkeypatch.setattr("starhull.fitting.selection._cross_validation._MAX_VALUES_RESCORED", 0)


def save_table(kind="numbers", **more):
    table = simulate(kind, 150)[0].assign(**more)
    table.to_csv("t.csv", index=False)
    return table


def run(command, capsys):
    assert main(command.split()) == 0, capsys.readouterr().err
    return capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:These rows took part in the fit")
def test_each_command_parses_its_table_once(monkeypatch, capsys):
    save_table(w=np.arange(150) % 3)
    parsed, connect = [], duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda **options: parsed.append(1) or connect(**options))
    for command in (
        "fit t.csv --target y --weight w --time sold --holdout 0.2",
        "evaluate t.starhull t.csv",
        "predict t.starhull t.csv --keep w",
    ):
        parsed.clear()
        run(command, capsys)
        assert parsed == [1], command


def test_an_error_names_the_flag_in_the_command_and_the_keyword_in_python(capsys):
    save_table()
    assert main(["fit", "t.csv", "--target", "y", "--log-target"]) == 1
    assert "--log-target needs" in capsys.readouterr().err
    with pytest.raises(starhull.InputError, match=r"log_target=True needs.*loss='poisson'"):
        starhull.fit_table("t.csv", "y", log_target=True)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("kind", ["numbers", "binary", "multiclass"])
@pytest.mark.usefixtures("one_stage_for_all_folds")
def test_blend_repeats_the_fits_choice_from_its_saved_predictions(kind, suffix, capsys):
    table = save_table(kind)
    if kind != "numbers":
        table.assign(y="=" + table.y).to_csv("t.csv", index=False)
    fit = json.loads(run(f"fit t.csv --target y --save-predictions oof.{suffix} --json", capsys))
    for truth in (f"oof.{suffix} --fold fold", "t.csv"):
        blend = json.loads(run(f"blend oof.{suffix} --target y --json --truth {truth}", capsys))
        assert blend["members"] == pytest.approx(fit["members"])
        assert blend["selection_loss"] == pytest.approx(fit["selection_loss"])
        if "--fold" in truth:
            assert blend["metrics"] == pytest.approx(fit["metrics"])


def test_saved_predictions_name_their_rows_and_are_in_the_targets_units(capsys):
    table = save_table("prices", shop=[f"s{row // 2}" for row in range(150)])
    command = "fit t.csv --target y --group shop --log-target --holdout 0.2 --max-models 1 --json"
    fit = json.loads(run(f"{command} --save-predictions oof.csv", capsys))
    saved = pd.read_csv("oof.csv")
    assert (len(saved), sorted(set(saved["fold"]))) == (120, [1, 2, 3, 4, 5])
    pd.testing.assert_frame_equal(
        saved[["y", "shop"]], table[["y", "shop"]].iloc[saved["row"] - 1].reset_index(drop=True)
    )
    [winner] = fit["members"]
    assert np.mean(np.log(saved[f"oof:{winner}"] / saved["y"]) ** 2) == pytest.approx(
        fit["selection_loss"]
    )
    assert main(["blend", "oof.csv", "--truth", "t.csv", "--target", "y"]) == 1
    assert "Give oof.csv as --truth too" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "labels"), [("numbers", ["RMSE", "MAE", "R²"]), ("binary", ["ROC AUC", "Accuracy"])]
)
@pytest.mark.usefixtures("one_stage_for_all_folds")
def test_fit_prints_familiar_scores(kind, labels, capsys, monkeypatch):
    save_table(kind)
    use_candidates(monkeypatch, "linear")
    lines = run("fit t.csv --target y --save-predictions oof.csv", capsys).splitlines()
    rows = {label: cells for label, *cells in (re.split(" {2,}", line) for line in lines)}
    printed = [rows[label][0] for label in labels]
    saved = pd.read_csv("oof.csv")
    y, p = saved["y"], saved.iloc[:, -1]
    if kind == "binary":
        expected = [metrics.roc_auc_score(y, p), metrics.accuracy_score(y == "b", p > 0.5)]
    else:
        expected = [
            f(y, p)
            for f in (
                metrics.root_mean_squared_error,
                metrics.mean_absolute_error,
                metrics.r2_score,
            )
        ]
    assert printed == [f"{value:#.3g}" for value in expected]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_predict_writes_other_formats(suffix, capsys):
    table = save_table("binary")
    run("fit t.csv --target y", capsys)
    kept = {
        "note": ["=1+1", None, "007"] * 50,
        "id": [10**17 + 1, None, 3] * 50,
        "sold": table.sold.dt.date.tolist(),
    }
    pl.from_pandas(table).with_columns(pl.Series(*item) for item in kept.items()).write_parquet(
        "new.parquet"
    )
    run(f"predict t.starhull new.parquet --keep note --keep id --keep sold -o p.{suffix}", capsys)
    written = pl.read_parquet("p.parquet") if suffix == "parquet" else pl.read_excel("p.xlsx")
    expected = starhull.load("t.starhull").predict(table)
    np.testing.assert_allclose(written["p_b"], expected["p_b"], rtol=1e-14)
    assert written["prediction"].to_list() == expected["prediction"].tolist()
    assert written["note"].to_list() == kept["note"]
    assert written["id"].cast(pl.Int64).to_list() == kept["id"]
    assert written["sold"].cast(pl.Date).to_list() == kept["sold"]
    if suffix == "xlsx":
        assert b"<f>" not in ZipFile("p.xlsx").read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_standard_input(suffix, capsys, monkeypatch):
    save_table().to_parquet("t.parquet")

    def piped(command):
        monkeypatch.setattr(
            "sys.stdin", io.TextIOWrapper(io.BytesIO(Path(f"t.{suffix}").read_bytes()))
        )
        return run(command, capsys)

    assert "Saved model.starhull" in piped("fit - --target y")
    assert piped("predict model.starhull -") == run(f"predict model.starhull t.{suffix}", capsys)


def test_a_folder_of_parquet_files_is_one_table(capsys):
    table = save_table().sort_values("town", kind="stable", ignore_index=True)
    table.to_parquet("whole.parquet")
    for town, part in table.groupby("town"):
        folder = Path(f"year=2024/parts/town={town}")
        folder.mkdir(parents=True)
        for number, rows in enumerate(np.array_split(part.index, 11)):
            part.loc[rows].drop(columns="town").to_parquet(
                folder / f"part.{number}.parquet", index=False
            )
    Path("year=2024/parts/_SUCCESS").touch()
    fit = json.loads(run("fit year=2024/parts --target y --json", capsys))
    assert [column["name"] for column in fit["schema"]["columns"]] == [
        "size",
        "age",
        "sold",
        "y",
        "town",
    ]
    assert run("predict parts.starhull year=2024/parts", capsys) == run(
        "predict parts.starhull whole.parquet", capsys
    )

    table[["size"]].to_parquet("year=2024/parts/town=Ely/odd.parquet")
    assert main(["predict", "parts.starhull", "year=2024/parts"]) == 1
    assert "differ in the columns" in capsys.readouterr().err


def test_a_hyphen_is_standard_output_for_predict_and_never_a_file(capsys):
    save_table()
    run("fit t.csv --target y", capsys)
    plain = run("predict t.starhull t.csv", capsys)
    assert run("predict t.starhull t.csv -o -", capsys) == plain
    assert main(["fit", "t.csv", "--target", "y", "-o", "-"]) == 1
    assert "standard output" in capsys.readouterr().err
    assert not Path("-").exists()
