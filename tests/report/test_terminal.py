import io
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from starhull.cli import main
from starhull.report import (
    describe_task,
    one_line,
    print_blocks,
    progress_bar,
    standard_output,
)
from starhull.report._blocks import Table, fold
from starhull.report._sections import table_facts
from starhull.tables import Feature, Schema
from tests.model.files import TABLE_MODEL
from tests.summaries import make_score, save_with_summary

AWKWARD = "[/red]:smile:\x1b[2J\u202e"
SHOWN = r"[/red]:smile:\x1b[2J\u202e"


@pytest.fixture(autouse=True)
def _eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def shown(capsys, tmp_path):
    def show(**changes):
        assert main(["show", str(save_with_summary(tmp_path, **changes)), "--details"]) == 0
        return capsys.readouterr().out

    return show


@pytest.fixture
def said(shown):
    """What `show` says of a summary, on one line."""
    return lambda **changes: " ".join(shown(**changes).partition("The file holds")[0].split())


def test_scores_stand_under_their_labels(said):
    text = said()
    assert re.search(r"Honest Optimistic \S+ Mixture 0.48000 0.47000", text)
    assert "Best single model 0.50000 0.49000" in text
    assert "Ship two models: 60% spline + 40% boosting." in text
    assert "kernel failed: ValueError: no luck" in text


@pytest.mark.parametrize(
    ("honest_loss", "change", "ending"),
    [
        (0.48, "4.00% lower", "(standard error 1.00%)."),
        (0.495, "1.00% lower", "That could be chance."),
        (0.505, "1.00% higher", "That could be chance."),
        (0.52, "4.00% higher", "Consider --max-models 1."),
    ],
)
def test_the_gain_is_the_honest_one(said, honest_loss, change, ending):
    text = said(honest_loss=honest_loss).partition(" Numbers x ")[0]
    assert change in text
    assert text.endswith(ending)


def test_nothing_is_recommended_that_does_not_beat_the_constant(said):
    text = said(beats_constant=False)
    assert "Nothing beats the constant" in text
    assert "Ship" not in text


def test_a_candidate_that_was_stopped_has_not_failed(said):
    slow = (make_score(name, None, failure="no time", status="out_of_time") for name in "bc")
    text = said(leaderboard=(make_score("a", 0.1, 1.0), *slow))
    assert "b, c: no time" in text
    assert "failed" not in text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"n_folds": 1}, "Log loss, one split"),
        ({"stored_options": {"target": "y", "group": "shop"}}, "On groups that did not choose it"),
        ({"latency": 2.5e-6}, "took 2.5 microseconds a row on the folds."),
        (
            {"stored_options": {"target": "y", "metric": "roc_auc"}, "lost_on_metric": True},
            "did worse on roc_auc",
        ),
    ],
)
def test_the_wording_follows_the_fit(said, changes, words):
    assert words in said(**changes)


def test_progress_counts_on_through_the_waves(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar() as advance:
        for name, split in [("linear", 0), ("linear", 1), ("[/kernel]", 0)]:
            advance(SimpleNamespace(name=name, split=split))
    assert "3 fits of 2 candidates so far, last [/kernel]" in capsys.readouterr().err


def test_a_tiny_member_is_not_rounded_away(said):
    leaderboard = (make_score("a", 0.1, 0.999), make_score("b", 0.2, 0.001))
    assert ">99% a + <1% b" in said(leaderboard=leaderboard)


def test_names_stay_text(capsys, shown):
    schema = Schema(AWKWARD, "binary", [AWKWARD, "b"], [Feature(AWKWARD)], [])
    print_blocks([*describe_task(schema, 10), table_facts(schema, [AWKWARD])])
    text = shown(leaderboard=[make_score(AWKWARD, 0.1, 1.0)])
    assert text.count(SHOWN) == 7
    assert "\x1b" not in text


@pytest.mark.parametrize("width", [50, 80, 200])
def test_rules_span_their_tables_and_no_line_ends_in_a_space(shown, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    schema = Schema("y", "regression", None, [Feature(f"x{i}") for i in range(50)], [])
    print_blocks([table_facts(schema, ["A note."])])
    lines = shown().splitlines()
    assert lines == [line.rstrip() for line in lines]
    rules = [index for index, line in enumerate(lines) if line.startswith("─")]
    assert len(rules) == 3
    assert all(len(lines[i]) == len(lines[i + 1]) for i in rules)


def test_a_long_table_shows_its_strong_rows_and_counts_the_others(capsys):
    table = Table(["Name", "Rank"], [[f"m{rank}", str(rank)] for rank in range(9)], strong=["m7"])
    print_blocks(fold(table, 2, "candidate"))
    text = " ".join(capsys.readouterr().out.split())
    assert text.endswith("m0 0 m1 1 m7 7 And 6 more candidates, which `json` lists.")


@pytest.mark.parametrize(("n_columns", "width"), [(5, 73), (6, 80), (7, 92)])
def test_a_wide_table_is_set_closer_and_then_runs_on_whole(capsys, n_columns, width):
    row = ["kind=abc", *["-2.995e-05"] * n_columns]
    print_blocks([Table(["Term", *"abcdefg"[:n_columns]], [row])])
    line = capsys.readouterr().out.splitlines()[2]
    assert (line.split(), len(line)) == (row, width)


def test_a_message_takes_one_line():
    assert one_line("a\r\nb\x07 é") == r"a b\x07 é"


@pytest.mark.parametrize(("is_terminal", "expected"), [(True, SHOWN), (False, AWKWARD)])
def test_data_is_defused_only_on_a_terminal(monkeypatch, is_terminal, expected):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stdout", stream)
    standard_output().write(f"{AWKWARD}\n")
    assert stream.getvalue() == f"{expected}\n"


def test_the_terminal_loads_nothing_that_draws_a_page():
    command = [sys.executable, "-X", "importtime", "-m", "starhull", "show", str(TABLE_MODEL)]
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "ROC AUC" in done.stdout
    assert not imported & {"matplotlib", "jinja2"}
