import csv
import io
import json
import os
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from sklearn.linear_model import Ridge

import starhull
from starhull.cli import main

LINES = ["Status,Income,Age,Home\n"] + [
    f"{'good' if row + row % 5 * 3 > 30 else 'bad'},{row * 2.5},"
    f"{20 + row % 9},{'own' if row % 3 else 'rent'}\n"
    for row in range(50)
]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A folder with a table and its model, and what `fit` printed."""
    folder = tmp_path_factory.mktemp("fitted")
    (folder / "loans.csv").write_text("".join(LINES))
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as printed:
        patch.chdir(folder)
        assert main(["fit", "loans.csv", "--target", "Status", "--drop", "Age"]) == 0
    return folder, printed.getvalue()


@pytest.fixture(autouse=True)
def _in_folder(fitted, monkeypatch):
    monkeypatch.chdir(fitted[0])


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], text=True, check=False, **options)


def test_fit_says_what_it_read_and_what_to_ship(fitted):
    text = " ".join(fitted[1].split())
    members = starhull.load("loans.starhull").summary.members
    assert text.startswith("Predicting Status (bad, good) from 50 rows and 2 columns. ROC AUC")
    for words in ("binary classification", "95% interval", "Driven by"):
        assert words in text
    assert all(name in text.partition("Ship ")[2] for name in members)
    assert text.endswith("Saved loans.starhull")


def test_show_repeats_it(fitted, capsys):
    assert main(["show", "loans.starhull"]) == 0
    shown, _, kept = capsys.readouterr().out.partition("\nFitted ")
    assert shown.split() == fitted[1].partition("More: ")[0].split()
    assert "holds no training row" in kept
    assert main(["show", "loans.starhull", "--details"]) == 0
    details = " ".join(capsys.readouterr().out.split())
    for words in ("Home (2)", "Left out Age", "Optimistic", "Honest"):
        assert words in details


def test_fit_and_show_give_the_same_json(tmp_path, capsys):
    table, model = tmp_path / "prices.csv", str(tmp_path / "m")
    table.write_text("größe;y\n" + "".join(f"{i},5;{i % 7}\n" for i in range(30)), "cp1252")
    options = (
        "--target y --task regression --loss huber:3 --max-models 1 --seed 5 --encoding cp1252"
    )
    assert main(["fit", str(table), "-o", model, "--json", *options.split()]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["loss"], found["seed"], [*found["members"].values()]) == ("huber:3.0", 5, [1.0])
    assert found["schema"]["features"][0]["name"] == "größe"
    assert main(["show", model, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == found


def test_predict_matches_python(tmp_path, capsys):
    command = ["predict", "loans.starhull", "loans.csv", "--keep", "Age"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    rows = list(csv.DictReader(io.StringIO(printed)))
    expected = starhull.load("loans.starhull").predict("loans.csv")
    assert list(rows[0]) == ["Age", "prediction", "p_bad", "p_good"]
    assert [float(row["p_bad"]) for row in rows] == expected["p_bad"].tolist()
    assert main([*command, "-o", str(tmp_path / "out.csv")]) == 0
    assert (tmp_path / "out.csv").read_text() == printed


def test_predict_takes_a_threshold(capsys):
    command = "predict loans.starhull loans.csv --positive bad --threshold 0.05"
    assert main(command.split()) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert all((row["prediction"] == "bad") == (float(row["p_bad"]) >= 0.05) for row in rows)
    assert any(0.05 <= float(row["p_bad"]) < 0.5 for row in rows)


def test_a_tilde_is_the_home_folder(fitted, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(fitted[0]))
    starhull.load("~/loans.starhull").save("~/copy.starhull")
    assert starhull.load("copy.starhull").summary == starhull.load("loans.starhull").summary
    assert main(["predict", "copy.starhull", "loans.csv", "-o", "~/loans.csv"]) == 1
    assert "an input" in capsys.readouterr().err
    assert main(["predict", "copy.starhull", "loans.csv", "-o", "~/predicted.csv"]) == 0
    assert Path("predicted.csv").is_file()


@pytest.mark.filterwarnings("default::starhull.StarhullWarning")
def test_a_warning_is_one_plain_line(tmp_path, capsys):
    (tmp_path / "new.csv").write_text(LINES[0] + LINES[1].replace("rent", "boat"))
    assert main(["predict", "loans.starhull", str(tmp_path / "new.csv")]) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Warning: ")
    assert "Home" in line


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("fit loans.csv", 2, "--target"),
        ("fit loans.csv --target Status --jobs 0", 2, "--jobs"),
        ("fit loans.csv --target Status --max-models 0", 2, "or any"),
        ("fit loans.csv --target Status --max-models all", 2, "or any"),
        ("fit loans.csv --target Status --latency-budget 0", 2, "--latency-budget"),
        ("predict loans.starhull loans.csv --threshold 0.3", 2, "--positive"),
        ("predict loans.starhull loans.csv --positive bad --threshold 30", 2, "--threshold"),
        ("predict loans.starhull loans.csv --encoding none", 2, "cp1252"),
        ("fit loans.csv --target Status --holdout 20", 2, "such as 0.2"),
        ("fit loans.csv --target Status --seed -1", 2, "--seed"),
        ("fit loans.csv --target Status --weight Status", 2, "only one of"),
        ("fit loans.csv --target Income --target-range 5 1", 2, "LOW under HIGH"),
        ("blend loans.csv --truth loans.csv --target Status -o out.csv", 2, "--test"),
        ("fit loans.csv --target status", 1, "Status"),
        ("fit loans.csv --target Status --task classification --loss huber", 1, "log_loss"),
        ("fit loans.csv --target none -o predictions.csv", 1, "writes a model"),
        ("fit absent\x1b.csv --target Status", 1, "absent"),
        # The target is wrong too: the output must be refused first.
        ("fit loans.csv --target none -o ./loans.csv", 1, "an input"),
        ("fit loans.csv --target none -o absent/model", 1, "folder does not exist"),
        ("fit loans.csv --target none -o loans.csv/model", 1, "Cannot write"),
        ("fit loans.csv --target none -o .", 1, "a folder"),
        ("predict loans.starhull loans.csv -o loans.starhull", 1, "an input"),
        ("predict loans.starhull loans.csv --keep none", 1, "none"),
        ("predict loans.starhull loans.csv -o out.json", 1, "Use .csv, .parquet or .xlsx"),
        ("predict loans.csv loans.starhull", 1, "loans.csv"),
        ("show absent", 1, "absent"),
    ],
)
def test_user_errors_are_short(capsys, command, status, words):
    assert main(command.split()) == status
    message = capsys.readouterr().err
    assert message.startswith("Error: ")
    assert words in message
    assert len(message.splitlines()) <= 2
    assert "\x1b" not in message


def test_a_saved_estimator_is_sent_to_python(tmp_path, capsys):
    starhull.save(Ridge().fit([[0], [1]], [0, 1]), tmp_path / "ridge")
    assert main(["show", str(tmp_path / "ridge")]) == 1
    assert "starhull.load" in capsys.readouterr().err


def test_an_interrupt_is_quiet_and_keeps_the_old_model(monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = Path("loans.starhull").read_bytes()
    monkeypatch.setattr("starhull.fitting.learners._base.TrainingSet.prepare", interrupt)
    assert main(["fit", "loans.csv", "--target", "Status"]) == 130
    assert capsys.readouterr().err == ""
    assert Path("loans.starhull").read_bytes() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_signal_leaves_no_files(number, name, tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        try:
            signal.raise_signal(number)
        except KeyboardInterrupt as error:
            raise RuntimeError("a native library's own error") from error

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("starhull.tables._write._cells", interrupt)
    monkeypatch.setattr("starhull.tables._write._plain_cells", interrupt)
    before = signal.signal(number, signal.SIG_DFL)  # A background job ignores Ctrl-C.
    try:
        status = main(["predict", "loans.starhull", "loans.csv", "-o", str(tmp_path / name)])
    finally:
        left = signal.signal(number, before)
    assert (status, left, capsys.readouterr().err) == (128 + number, signal.SIG_DFL, "")
    assert list(tmp_path.iterdir()) == []


def test_standard_output_has_the_bytes_of_a_file(tmp_path, monkeypatch):
    table, output = tmp_path / "in.csv", tmp_path / "out.csv"
    table.write_text("Income,Home,city\n1,own,Łódź\n", "utf-8")
    command = ["predict", "loans.starhull", str(table), "--keep", "city"]
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n"))
    assert main(command) == main([*command, "-o", str(output)]) == 0
    assert sys.stdout.buffer.getvalue() == output.read_bytes()
    assert "Łódź" in output.read_text("utf-8")


@pytest.mark.parametrize("command", ["predict loans.starhull loans.csv", "show loans.starhull"])
def test_a_closed_pipe_is_quiet(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = python("-m", "starhull", *command.split(), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode != 0
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("--version", set()),
        ("fit --help", set()),
        ("forecast --help", set()),
        ("predict loans.starhull loans.csv", {"numpy", "duckdb"}),
    ],
)
def test_imports_only_what_it_needs(command, allowed):
    done = python("-X", "importtime", "-m", "starhull", *command.split(), capture_output=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert imported & {"numpy", "duckdb", "scipy", "numba", "sklearn", "pandas"} == allowed


def test_help_groups_the_reading_options(capsys):
    assert main(["predict", "--help"]) == 0
    assert "Reading the table" in capsys.readouterr().out
