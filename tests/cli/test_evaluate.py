import json
import subprocess
import sys

import pytest

import starhull
from starhull.cli import main
from tests.cli.estimators import fit_with
from tests.fitting.test_holdout import REGRESSORS, numbers


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    fit_with(REGRESSORS, monkeypatch)
    numbers().to_csv("old.csv", index=False)
    numbers(300, 1).assign(y=lambda table: table.y.mask(table.index < 2)).to_csv("new.csv")


def run(command, capsys):
    assert main(command.split()) == 0
    printed = capsys.readouterr().out
    if "--json" in command:
        return json.loads(printed)
    assert max(map(len, printed.splitlines())) <= 80
    return " ".join(printed.split())


def test_fit_certifies_and_show_says_on_what_grounds(capsys):
    printed = run("fit old.csv --target y --holdout 0.3 --target-range -1 3", capsys)
    verdict = starhull.load("old.starhull").held_out.certificate.verdict
    for words in (verdict, "45 held-out rows", "from 105 rows"):
        assert words in printed
    details = run("show old.starhull --details", capsys)
    for words in (verdict, "45 fresh rows", "finite-sample"):
        assert words in details


def test_evaluate_repeats_the_gain_that_a_test_table_gave(capsys):
    stored = run("fit old.csv --target y --test new.csv --json", capsys)["held_out"]
    found = run("evaluate old.starhull new.csv --json", capsys)
    assert found["certificate"]["gain"] == pytest.approx(stored["certificate"]["gain"])
    assert found["certificate"]["excess"] is None is not stored["certificate"]["excess"]
    printed = run("evaluate old.starhull new.csv --confidence 0.8", capsys)
    assert printed.startswith("MAE 0.336")
    assert "The squared error is 0.194" in printed
    assert "With approximately 80% confidence, the mixture beats" in printed
    for words in ("298 rows", "R²", "2 rows with no target"):
        assert words in printed


def test_the_options_reach_the_fit_and_evaluate(capsys):
    for name, seed in (("old", 0), ("new", 1)):
        table = numbers(seed=seed).assign(w=[1, 2] * 75, shop=[*range(30)] * 5, day=range(150))
        table.assign(y=table.y + 2, shop=table.shop + 30 * seed).to_csv(f"{name}.csv", index=False)
    options = "--weight w --group shop --log-target --max-models any --latency-budget 1e6"
    run(f"fit old.csv --target y {options} --metric mae", capsys)
    printed = run("show old.starhull --details", capsys)
    for words in ("Weight w Group shop", "geometric mean", "within the budget of 1,000,000."):
        assert words in printed
    shown = run("show old.starhull --json", capsys)
    assert (shown["latency_budget"], shown["metric"], shown["log_target"]) == (1, "mae", True)
    printed = run("evaluate old.starhull new.csv", capsys)
    assert "30 groups" in printed
    assert "Weighted squared error of the log" in printed
    printed = run("fit old.csv --target y --time day --holdout 0.2", capsys)
    assert "the latest by 'day'" in printed
    assert "are not independent" in run("show old.starhull --details", capsys)


def test_a_certified_model_needs_no_more_libraries(capsys):
    run("fit old.csv --target y --holdout 0.3", capsys)
    script = (
        "import sys, starhull; model = starhull.load('old.starhull'); model.predict('new.csv');"
        "assert 'numba' not in sys.modules; model.evaluate('new.csv');"
        "assert 'sklearn' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("fit old.csv --target y --test ./old.csv", 1, "not fresh"),
        ("fit old.csv --target y --test new.csv -o new.csv", 1, "an input"),
        ("evaluate old.starhull new.csv --confidence 95", 2, "--confidence"),
    ],
)
def test_refusals(command, status, words, capsys):
    assert main(command.split()) == status
    assert words in capsys.readouterr().err
