"""`starhull forecast` and its report. The tables are too small for the slow candidates."""

import inspect
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import starhull
from starhull._runtime import in_command
from starhull.cli import main
from starhull.report import describe_fit, print_blocks

COMMAND = "forecast sales.csv --target sold --time day --series shop --horizon 2"
SHOPS = ["<b>$1$", "=A1"]


@pytest.fixture(autouse=True)
def _with_sales(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range("2024-01-01", periods=8)
    rows = [(shop, day, 10 * day.day + day.day % 3) for shop in SHOPS for day in days]
    pd.DataFrame(rows, columns=["shop", "day", "sold"]).to_csv("sales.csv", index=False)


@pytest.fixture
def run(capsys):
    def run_command(command, status=0):
        assert main(shlex.split(command)) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run_command


def words(text):
    return " ".join(text.split())


def test_every_keyword_is_a_flag(run):
    flags = set(re.findall(r"--([\w-]+)", run("forecast --help").out))
    keywords = {name.replace("_", "-") for name in inspect.signature(starhull.forecast).parameters}
    assert keywords - flags == {"table", "n-jobs", "random-state"}
    assert {"jobs", "seed"} < flags


def test_the_rows_are_the_same_in_a_file_a_pipe_and_json(run):
    command = f"{COMMAND} --interval 0.8 --verbatim"
    saved, piped = run(f"{command} -o next.csv"), run(command)
    assert piped.out == Path("next.csv").read_text("utf-8")
    assert saved.out.endswith("The forecast beats the last value.\nSaved next.csv\n")
    assert piped.err.endswith("The forecast beats the last value.\n")
    assert "Series that beat the last value: 2 of 2." in words(saved.out)
    rows = pd.read_csv("next.csv")
    assert list(rows) == ["shop", "day", "prediction", "lower", "upper"]
    listed = json.loads(run(f"{command} --json").out)["forecast"]
    pd.testing.assert_frame_equal(pd.DataFrame(listed), rows)
    rerun = json.loads(run(f"{command} --json -o next.csv").out)
    assert (rerun["output"], rerun["n_series"], "forecast" in rerun) == ("next.csv", 2, False)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-o sales.csv --force", 1, "it is an input"),
        ("--future prices.csv -o prices.csv --force", 1, "it is an input"),
        ("-o prices.csv", 1, "pass --force"),
        ("--report next.csv", 1, "writes a starhull report"),
        ("--scheduler tcp://127.0.0.1:1 --jobs 2", 2, "leave out --jobs"),
    ],
)
def test_mistakes_are_found_before_the_table_is_read(run, flags, status, message):
    Path("prices.csv").write_text("day,price\n2024-01-09,1\n")
    assert message in run(f"{COMMAND} --drop absent {flags}", status).err


@pytest.mark.parametrize(
    ("values", "verdict"),
    [([3, 4], "there could be no backtest"), ([1, 9] + [5] * 18, "no better than the last value")],
)
def test_a_forecast_of_no_proven_use_says_so(run, values, verdict):
    pd.DataFrame({"step": range(len(values)), "y": values}).to_csv("y.csv", index=False)
    printed = run("forecast y.csv --target y --time step --horizon 1 --report y.html")
    assert verdict in printed.err
    assert verdict in Path("y.html").read_text("utf-8")


def test_the_page_has_dates_and_keeps_text_as_text():
    table = pd.read_csv("sales.csv")[:8].rename(columns={"sold": "$ in $"})
    result = starhull.forecast(table, "$ in $", time="day", series="shop", horizon=2, interval=0.8)
    starhull.write_report(result, "page.html")
    page = Path("page.html").read_text("utf-8")
    assert page.count("<svg") == 2
    assert "<h2>shop &lt;b&gt;$1$</h2>" in page
    assert {"$ in $", "2024-Jan", "Backtest"} < set(re.findall(r">([^<]*)</text>", page))


def test_the_command_that_fit_prints_runs(run, capsys):
    table = pd.DataFrame({"the year": range(1995, 2023), "sold": [n + n % 3 for n in range(28)]})
    table.to_csv("my sales.csv", index=False)
    mean = [("mean", DummyRegressor())]
    model = starhull.fit_table("my sales.csv", "sold", time="the year", estimators=mean, n_jobs=1)
    with in_command():
        print_blocks(describe_fit(model))
    [command] = re.findall(r"^starhull (forecast .*)", capsys.readouterr().out, re.MULTILINE)
    assert run(command).out.startswith("the year,prediction\n2023,")
