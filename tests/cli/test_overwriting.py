"""Which files may be replaced, which names may be written, and that what is written is whole."""

import datetime as dt
import gc
import os
import shutil
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from pyarrow import parquet
from sklearn.linear_model import LogisticRegression, Ridge
from xlsxwriter import Workbook

import starhull
from starhull.cli import main

RIDGE = [("ridge", Ridge())]
X = np.random.default_rng(0).normal(size=(200, 2))
ROWS = pd.DataFrame({"id": [f"r{row}" for row in range(200)], "u": X[:, 0], "v": X[:, 1]}).assign(
    a=np.exp(X[:, 0] / 4 + np.sin(np.arange(200)) / 4),
    b=np.where(X[:, 1] + np.cos(np.arange(200)) > 0, "yes", "no"),
)


def fit(table, target="a", **options):
    estimators = RIDGE if target == "a" else [("logistic", LogisticRegression())]
    others = ["id", "b" if target == "a" else "a"]
    return starhull.fit_table(
        table, target, drop=others, estimators=estimators, independent=True, n_jobs=1, **options
    )


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    ROWS[:100].to_csv(folder / "t.csv", index=False)
    ROWS[100:].to_csv(folder / "new.csv", index=False)
    fit(ROWS[:100], log_target=True).save(folder / "a.starhull")
    fit(ROWS[:100], "b").save(folder / "b.starhull")
    for name in ("oof_x.csv", "test_x.csv"):
        ROWS[:100][["id"]].assign(guess=1 + X[:100, 0] / 4).to_csv(folder / name, index=False)
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "copy"))


@pytest.fixture
def run(capsys):
    def run_command(command):
        assert main(command.split()) == 0, capsys.readouterr().err
        return capsys.readouterr()

    return run_command


@pytest.fixture
def refusal(capsys):
    """The message of a command that fails, and changes no file."""

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def refuse(command):
        before = contents()
        assert main(command.split()) == 1
        assert contents() == before
        return capsys.readouterr().err

    return refuse


BLEND = "blend oof_x.csv --truth t.csv --target a --id id"
FIT = "fit t.csv --target a --drop id --independent --family linear"
WRITERS = [
    (f"{FIT} -o", "m.starhull", "--seed 1"),
    (f"{FIT} --save-predictions", "oof.csv", "--weight weight"),
    ("predict a.starhull new.csv -o", "p.csv", "--keep id --interval 0.9"),
    ("predict b.starhull new.csv -o", "p.xlsx", "--keep id --interval 0.9"),
    ("predict b.starhull new.csv -o", "p.parquet", "--positive yes --threshold 0.2"),
    ("explain a.starhull new.csv -o", "e.tsv.gz", "--keep id --top 1"),
    ("explain b.starhull new.csv -o", "e.csv", "--top 2"),
    ("evaluate a.starhull new.csv --calibrate", "c.starhull", "--confidence 0.9"),
    ("evaluate a.starhull new.csv --report", "r.html", "--confidence 0.9"),
    ("monitor a.starhull new.csv --state s.json --report", "r.html", ""),
    ("export a.starhull -o", "main.c", "--interval 0.9"),
    ("export b.starhull -o", "m.onnx", "--interval 0.9"),
    (f"{BLEND} --test test_x.csv -o", "out.csv", "--sample sample.csv"),
    (f"{BLEND} --report", "r.html", ""),
]


@pytest.mark.parametrize(("command", "name", "options"), WRITERS)
def test_only_a_like_output_is_replaced(command, name, options, run, refusal, monkeypatch):
    for function in ("score_figures", "column_figures", "member_figures", "monitor_figures"):
        monkeypatch.setattr(f"starhull.report._page.{function}", lambda *_: [])
    ROWS[:100].assign(weight=1 + np.arange(100) % 2).to_csv("t.csv", index=False)
    ROWS[:100][["id"]].assign(a=0).to_csv("sample.csv", index=False)
    Path(name).write_text("id,prediction,remark\n1,2,by hand\n")
    assert "--force" in refusal(f"{command} {name}")
    run(f"{command} {name} --force")
    run(f"{command} {name} {options}")
    run(f"{command} {name} {options}")


def test_a_plot_is_replaced_only_by_a_plot(run, refusal, monkeypatch):
    outcome = SimpleNamespace(checks=[], panels=[None])
    monkeypatch.setattr("starhull.cli._reproduce.run_experiment", lambda _: outcome)
    monkeypatch.setattr("starhull.theory.experiments._outcome._draw", lambda *_: None)
    Figure().savefig("sharpness.png")
    assert "--force" in refusal("reproduce sharpness -o .")
    run("reproduce sharpness -o . --force")
    run("reproduce sharpness -o .")


def test_another_commands_output_or_targets_is_kept(run, refusal):
    run("predict a.starhull new.csv -o p.csv")
    run("explain a.starhull new.csv -o e.csv")
    fit("t.csv", save_predictions="oof.csv")
    assert "not a table of explanations" in refusal("explain a.starhull new.csv -o p.csv")
    assert "not a table of predictions" in refusal("predict a.starhull new.csv -o e.csv")
    assert "not a table of predictions" in refusal("predict a.starhull new.csv -o oof.csv")
    assert "predictions of 'b'" in refusal("fit t.csv --target b --save-predictions oof.csv")
    assert "a model of 'a', not a model of 'b'" in refusal("fit t.csv --target b -o a.starhull")
    assert "a model of 'b'" in refusal("evaluate a.starhull new.csv --calibrate b.starhull")
    assert "both name" in refusal("fit t.csv --target a -o out --report ./out --force")


def test_a_workbook_with_another_sheet_is_kept(run, refusal):
    def save(*sheets):
        with Workbook("book.xlsx") as workbook:
            for name in sheets:
                workbook.add_worksheet(name).write_row(0, 0, ["id", "prediction"])

    save("predictions", "mine")
    assert "--force" in refusal("predict a.starhull new.csv -o book.xlsx")
    save("predictions")
    run("predict a.starhull new.csv -o book.xlsx")


def test_force_replaces_no_input_under_any_name(refusal, monkeypatch):
    Path("link.csv").symlink_to("new.csv")
    os.link("new.csv", "hard.csv")
    Path("parts").mkdir()
    ROWS.to_parquet("parts/0.parquet")
    os.link("parts/0.parquet", "hard.parquet")
    for table, output in [
        ("new.csv", "parts/../new.csv"),
        ("new.csv", "link.csv"),
        ("link.csv", "hard.csv"),
        ("parts", "parts/0.parquet"),
        ("parts", "hard.parquet"),
    ]:
        assert "an input" in refusal(f"predict a.starhull {table} -o {output} --force")
    assert "inside a folder" in refusal("predict a.starhull parts -o parts/p.parquet --force")
    assert "an input" in refusal("explain a.starhull t.csv --background new.csv -o new.csv --force")
    assert "an input" in refusal(f"{BLEND} --test test_*.csv -o test_x.csv --force")
    with Path("new.csv").open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert "an input" in refusal("predict a.starhull - -o new.csv --force")


def test_python_has_the_same_guards(monkeypatch):
    shutil.copy("t.csv", "train")
    shutil.copy("new.csv", "later")
    os.link("train", "train.c")
    model = fit("train")
    for write in (
        lambda: fit("t.csv", save_predictions="t.csv", force=True),
        lambda: fit(ROWS[:100], test="new.csv", save_predictions="new.csv", force=True),
        lambda: model.save("train", force=True),
        lambda: starhull.save(model, "train", force=True),
        lambda: model.export("train.c", force=True),
        lambda: model.calibrate("later").save("train", force=True),
        lambda: model.calibrate("later").save("later", force=True),
        lambda: starhull.write_report(model, "train", force=True),
        lambda: starhull.write_report(model.evaluate("later"), "later", force=True),
    ):
        with pytest.raises(starhull.InputError, match="an input"):
            write()
    with pytest.raises(starhull.InputError, match="later is not a monitor's state"):
        model.monitor("later", "later")
    model.monitor("later", "s.json")
    assert model.monitor("later", Path("s.json").rename("s.monitor")).is_repeat
    Path("s.monitor").rename("s.json")
    estimator = Ridge().fit(X, X[:, 0])
    for write in (
        lambda **force: model.save("b.starhull", **force),
        lambda **force: starhull.save(estimator, "a.starhull", **force),
        lambda **force: fit("train", save_predictions="new.csv", **force),
    ):
        with pytest.raises(starhull.InputError, match="force=True"):
            write()
        write(force=True)
        write()
    Path("empty").touch()
    model.save("empty")
    monkeypatch.chdir("..")
    with pytest.raises(starhull.InputError, match="an input"):
        model.save("copy/train", force=True)


def test_an_extension_gives_its_format(run):
    expected = starhull.load("a.starhull").predict(ROWS[100:].reset_index())
    for name, read in {
        "p": pd.read_csv,
        "p.v2": pd.read_csv,
        "p.csv.gz": pd.read_csv,
        "p.TSV": pd.read_table,
        "p.tsv.gz": pd.read_table,
        "p.pq": pd.read_parquet,
        "P.Parquet.tmp": pd.read_parquet,
    }.items():
        run(f"predict a.starhull new.csv -o {name}")
        pd.testing.assert_frame_equal(read(name), expected)


def test_an_extension_that_would_not_be_true_is_refused(refusal):
    for name in ("p.jsonl", "p.feather", "p.ODS", "p.parquet.gz", "p.csv.zst", "p.csv.7z"):
        assert "Use .csv" in refusal(f"predict a.starhull new.csv -o {name} --force")
    for name in ("m.onnx", "m.pkl", "m.c", "m.starhull.gz", "m.csv.bak"):
        assert ".starhull" in refusal(f"fit t.csv --target a -o {name} --force")
    assert ".html" in refusal("evaluate a.starhull new.csv --report r.pdf")
    assert ".onnx or .c" in refusal("export a.starhull -o m")
    Path("link.csv").symlink_to("p.xlsx")
    assert "a link to p.xlsx" in refusal("predict a.starhull new.csv -o link.csv")
    with pytest.raises(starhull.ModelFileError, match=r"not \.csv"):
        starhull.load("a.starhull").save("t.csv", force=True)


def test_calibrating_keeps_a_saved_estimator_one(run):
    columns = ROWS[["u", "v"]]
    fitted = starhull.TableClassifier(family="linear", n_jobs=1).fit(columns[:100], ROWS.b[:100])
    starhull.save(fitted, "b.starhull")
    run("evaluate b.starhull new.csv --calibrate b.starhull")
    loaded = starhull.load("b.starhull")
    assert loaded.model.intervals.kind == "exact"
    np.testing.assert_array_equal(loaded.predict_proba(columns), fitted.predict_proba(columns))


@pytest.mark.filterwarnings("default::starhull.StarhullWarning")
@pytest.mark.parametrize("command", ["predict", "explain"])
def test_an_apostrophe_is_announced_and_can_be_left_out(command, run):
    ROWS[100:].assign(id="-xK9_a").to_csv("new.csv", index=False)
    escaped = run(f"{command} a.starhull new.csv --keep id")
    assert "\n'-xK9_a," in escaped.out
    assert "'id' got a leading apostrophe" in escaped.err
    assert "--verbatim" in escaped.err
    verbatim = run(f"{command} a.starhull new.csv --keep id --verbatim")
    assert (verbatim.out, verbatim.err) == (escaped.out.replace("'", ""), "")


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_kept_columns_go_from_parquet_to_parquet_unchanged(command, run, monkeypatch):
    monkeypatch.setattr("starhull.tables._write_parquet._GROUP_BYTES", 1)
    monkeypatch.setattr("starhull.model.explain._table._CELLS_AT_ONCE", 14)
    values = {
        "amount": (Decimal("12345678901234567.89"), pa.decimal128(20, 2)),
        "zoned": (1_700_000_000_123_456_789, pa.timestamp("ns", "Asia/Tokyo")),
        "wait": (90_061, pa.duration("ms")),
        "clock": (dt.time(13, 5), pa.time64("us")),
        "key": (2**64 - 1, pa.uint64()),
        "blob": (b"\x00\xff", pa.binary()),
        "ratio": (np.inf, pa.float32()),
        "tags": (["x", "y"], pa.list_(pa.string())),
    }
    table = pa.table(ROWS[["u", "v"]][:20].to_dict("list"))
    for name, (value, kind) in values.items():
        table = table.append_column(name, pa.array([None] * 12 + [value] * 8, kind))
    for year, rows in ((2023, table[:9]), (2024, table[9:])):
        Path(f"parts/year={year}").mkdir(parents=True)
        parquet.write_table(rows, f"parts/year={year}/0.parquet")
    run(f"{command} a.starhull parts -o p.parquet --keep year --keep {' --keep '.join(values)}")
    written = parquet.read_table("p.parquet")
    assert written.select(list(values)).equals(table.select(list(values)))
    assert written["year"].to_pylist() == [2023] * 9 + [2024] * 11


def test_pandas_reads_its_own_types_back(run):
    table = ROWS[100:].assign(key=pd.array([2**60 + 1, None] * 50, "Int64")).set_index("id")
    table.to_parquet("new.parquet")
    run("predict a.starhull new.parquet --keep id --keep key -o p.parquet")
    kept = pd.read_parquet("p.parquet").set_index("id")
    pd.testing.assert_series_equal(kept["key"], table["key"])


def test_a_model_with_more_names_than_may_be_compressed_is_saved(monkeypatch):
    monkeypatch.setattr("starhull.model._archive._MAX_MANIFEST_BYTES", 100)
    monkeypatch.setattr("starhull.model._archive._MAX_BYTES", 200)
    model = fit(ROWS)
    model.save("large.starhull")
    assert starhull.load("large.starhull").predict(ROWS).equals(model.predict(ROWS))
    with pytest.raises(starhull.ModelFileError, match="unpacks to"):
        starhull.load("b.starhull")


@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz", "p.parquet", "p.xlsx"])
@pytest.mark.parametrize("n_rows", [2, 200])
def test_a_full_disk_is_one_error(name, n_rows, run, refusal):
    resource = pytest.importorskip("resource")
    ROWS[:n_rows].to_csv("new.csv", index=False)
    run(command := f"predict a.starhull new.csv -o {name}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        message = refusal(command)
        gc.collect(1)  # What was left open would fail again here.
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message.startswith(f"Error: Cannot write {name}: file too large.")
