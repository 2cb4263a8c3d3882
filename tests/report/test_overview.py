"""The terminal and the notebook say first how good a model is."""

import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull.cli import main
from tests.fitting.test_holdout import reloaded
from tests.model.files import edit_document
from tests.worlds import fit, homes, loans

MARKUP = "<img src=x>"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def model():
    return fit(homes(400).rename(columns={"size": MARKUP}), candidates=["linear", "spline"])


def test_a_fit_says_how_good_then_why_then_what_it_is_made_of(run):
    loans(900).to_csv("loans.csv", index=False)
    printed = run("fit loans.csv --target status --candidates linear")
    summary = starhull.load("loans.starhull").summary
    auc, (low, high) = summary.metrics["roc_auc"], summary.metric_intervals["roc_auc"]
    opening = f"ROC AUC {auc:.3f} ({low:.3f} to {high:.3f}), against 0.500 for a constant guess."
    assert printed.splitlines()[1] == opening
    places = [printed.index(part) for part in ("Driven by  debt", "seldom", "Ship one", "Saved")]
    assert places == sorted(places)
    details = run("show loans.starhull --details")
    assert "Candidate" in details
    assert "Candidate" not in printed
    assert "mixture" not in (printed + details).lower()


def test_a_fit_fills_one_screen_however_much_there_is_to_say(run):
    table = loans(600).rename(columns=lambda name: name * 12 if name != "status" else name)
    empty = pd.DataFrame({f"empty {number}": [None] * 600 for number in range(40)})
    pd.concat([table, empty], axis=1).to_csv("t.csv", index=False)
    options = "--holdout 0.2 --positive bad --false-negative-cost 4 --jobs 1"
    printed = run(f"fit t.csv --target status {options}")
    assert 30 < len(printed.splitlines()) <= 35
    assert "'empty 39'" not in printed
    assert "'empty 39'" in run("show t.starhull")


def test_the_file_says_when_and_from_what_it_was_fitted(run, tmp_path):
    homes(100).to_csv(tmp_path / "homes.csv", index=False)
    options = "--candidates linear --target-range 0 99 --max-models any --seed 4 --drop junk"
    run(f"fit {tmp_path / 'homes.csv'} --target price {options}")
    origin = json.loads(run("show homes.starhull --json"))["origin"]
    assert (origin["table"], origin["version"]) == ("homes.csv", starhull.__version__)
    assert datetime.now(UTC) - datetime.fromisoformat(origin["time"]) < timedelta(hours=1)
    shown = " ".join(run("show homes.starhull").split())
    typed = shown.partition(" Options ")[2].partition(" Intervals are")[0]
    again = json.loads(run(f"fit homes.csv {typed} --json"))
    assert again["options"] == starhull.load("homes.starhull").summary.to_json()["options"]
    assert (again["seed"], again["origin"]["checksum"]) == (4, origin["checksum"])


def test_the_help_has_the_options_in_groups(run):
    printed = run("fit --help")
    ungrouped = printed.partition("─ Options ─")[2].partition("╰")[0]
    assert ungrouped.count(" --") == 4
    assert printed.index("Related rows") < printed.index("--weight") < printed.index("Test rows")


def test_importance_is_how_far_a_prediction_moves(model, tmp_path):
    importance = pd.DataFrame(reloaded(model, tmp_path).importance()).set_index("column")
    assert list(importance.index[:2]) == [MARKUP, "town"]
    # Two sizes differ by 4/3 on average, and 4 in 9 pairs of towns have just one Rye.
    expected = [3 * 4 / 3, 4 * 4 / 9, 0, 0]
    assert list(importance["importance"]) == pytest.approx(expected, abs=0.4)
    assert repr(model.importance()).splitlines()[0].split() == ["column", "importance"]


def test_an_older_file_measures_importance_on_its_background(model, tmp_path):
    model.save(path := tmp_path / "m.starhull")
    summary = model.summary.to_json() | {"stored_options": {"target": "price"}, "importance": {}}
    older = starhull.load(edit_document(path, {"summary": summary}))
    assert list(older.importance()["column"][:2]) == [MARKUP, "town"]


def test_results_are_short_at_a_prompt_and_safe_in_a_notebook(model):
    evaluation = model.evaluate(homes(200, 1).rename(columns={"size": MARKUP}), by=MARKUP)
    years = {"year": range(2000, 2030), MARKUP: np.arange(30.0) + np.arange(30) % 2}
    forecast = starhull.forecast(years, MARKUP, time="year", horizon=2, n_jobs=1)
    for result, score in ((model, "MAE"), (evaluation, "MAE"), (forecast, "MASE")):
        assert score in repr(result)
        assert len(repr(result)) < 120
    for result in (model, evaluation, forecast, model.importance()):
        assert "&lt;img src=x&gt;" in result._repr_html_()
        assert MARKUP not in result._repr_html_()
    assert pickle.loads(pickle.dumps(evaluation))._repr_html_() is None


def test_a_fit_shows_its_progress_in_a_notebook_and_then_clears_it(monkeypatch):
    shown = []

    def show(data, raw):
        shown.append(data["text/plain"])

    display = SimpleNamespace(DisplayHandle=lambda: SimpleNamespace(display=show, update=show))
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1), display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    fit(homes(100), candidates="linear")
    assert shown[1].startswith("Cross-validating: 1 fit of 1 candidate so far, last linear")
    assert shown[-1] == ""


def test_a_file_is_read_in_a_notebook_that_has_no_widgets(tmp_path):
    fit(homes(100), candidates="linear").save(tmp_path / "m.starhull")
    homes(3).to_csv(tmp_path / "new.csv", index=False)
    # DuckDB looks for a notebook only once in a process.
    program = """
import sys, types, starhull
kernel = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules.update(IPython=types.SimpleNamespace(get_ipython=lambda: kernel), ipywidgets=None)
print(len(starhull.load("m.starhull").predict("new.csv")["prediction"]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"3\n"
