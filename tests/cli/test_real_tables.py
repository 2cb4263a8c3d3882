"""Every command on one untidy workbook, whose names would be code in SQL, markup or a formula."""

import csv
import io

import pytest

from starhull.cli import main
from tests.tables.test_workbooks import write_workbook

TARGET, KEPT = "=paid [/b]", "@id"
NAMES = [KEPT, 'size"); DROP TABLE cells; --', "[bold]it's $1 {0} %s", "rowid", TARGET]
LABELS = ["=1+1", "[/red]o'k"]
ROWS = [
    [f"+A{row}", row / 3, ["-[i]", "a'b", 'c"d'][row % 3], row % 4, LABELS[row + row % 7 > 22]]
    for row in range(40)
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    sheets = {"Notes": [["Read me"]], "[b]Data": [["Loans"], [], NAMES, *ROWS]}
    write_workbook(tmp_path / "it's [1].xlsx", sheets)

    def run(*arguments):
        assert main([*arguments, "--sheet", "[b]Data"]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.filterwarnings("ignore:These rows took part in the fit")
@pytest.mark.filterwarnings("default:Some text in .@id., .prediction. got a leading apostrophe")
def test_fit_predict_and_evaluate(run):
    printed = run("fit", "it's [1].xlsx", "--target", TARGET, "-o", "m")
    assert all(text in printed for text in (*NAMES, *LABELS))
    header, *rows = csv.reader(io.StringIO(run("predict", "m", "it's [1].xlsx", "--keep", KEPT)))
    assert header == ["'@id", "prediction", "p_=1+1", "p_[/red]o'k"]
    assert [row[0] for row in rows] == [f"'+A{row}" for row in range(40)]
    assert (rows[0][1], rows[-1][1]) == ("'=1+1", "[/red]o'k")
    assert "40" in run("evaluate", "m", "it's [1].xlsx")


def test_plan_and_blend(run, tmp_path):
    assert "rows" in run("plan", "it's [1].xlsx", "--target", TARGET, "--excess", "0.1")
    for name, slope in (("[u]a.xlsx", 41), ("b.xlsx", 90)):
        rows = [[KEPT, "p"], *([f"+A{row}", (row + 0.5) / slope] for row in range(40))]
        write_workbook(tmp_path / name, {"[b]Data": rows})
    truth = ["--truth", "it's [1].xlsx", "--target", TARGET, "--id", KEPT, "--positive", LABELS[1]]
    assert "[u]a" in run("blend", "[u]a.xlsx", "b.xlsx", *truth)


def test_several_sheets_need_the_option(run, capsys):
    assert main(["fit", "it's [1].xlsx", "--target", TARGET]) != 0
    assert "'Notes', '[b]Data'. Name one with --sheet" in capsys.readouterr().err
