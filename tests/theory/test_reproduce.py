import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from starhull.cli import main
from starhull.theory import TITLES
from starhull.theory.experiments._outcome import Check, Outcome, Subplot

PANEL = Subplot("t", "x", "y", [1, 2], {"c": [2, 1]})


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measuring(monkeypatch, value_of):
    """Replace every experiment by one check that its value is at most 1."""
    monkeypatch.setattr(
        "starhull.cli._reproduce.run_experiment",
        lambda name: Outcome([Check("It is small", "size", value_of(name), high=1)], [PANEL]),
    )


def test_it_prints_claims_and_draws_a_plot(capsys):
    assert main(["reproduce", "unlearnable", "-o", "new/plots"]) == 0
    text = capsys.readouterr().out
    assert "agrees     Both laws give" in text
    assert "smallest probability: 0.994986 (allowed: at least 0.99)" in text
    assert text.endswith("7 of 7 checks agree.\n")
    assert [path.name for path in Path("new/plots").iterdir()] == ["unlearnable.png"]
    assert imread("new/plots/unlearnable.png").std() > 0.05


def test_without_a_name_all_run_and_one_disagreement_fails(capsys, monkeypatch):
    measuring(monkeypatch, lambda name: np.nan if name == "rates" else 0.5)
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())
    assert main(["reproduce", "--json"]) == 3
    document = json.loads(capsys.readouterr().out)
    checks = {each["name"]: each["checks"][0] for each in document["experiments"]}
    assert list(checks) == list(TITLES)
    assert document["agrees"] is False
    common = {"claim": "It is small", "quantity": "size", "low": None, "high": 1}
    assert checks["rates"] == common | {"measured": None, "agrees": False}
    assert checks["offset"] == common | {"measured": 0.5, "agrees": True}


def test_a_disagreement_is_printed_and_still_plotted(capsys, monkeypatch):
    measuring(monkeypatch, lambda _: 2)
    assert main(["reproduce", "rates"]) == 3
    assert "DISAGREES  It is small" in capsys.readouterr().out
    assert Path("starhull-plots/rates.png").is_file()


def test_an_unknown_name_lists_the_known_ones(capsys):
    assert main(["reproduce", "rate"]) == 2
    assert ", ".join(TITLES) in capsys.readouterr().err
    assert not Path("starhull-plots").exists()


def test_a_file_in_place_of_the_folder_is_refused(capsys):
    Path("notes").write_text("mine")
    assert main(["reproduce", "-o", "notes"]) == 1
    assert "Cannot make the folder notes" in capsys.readouterr().err
    assert Path("notes").read_text() == "mine"


def test_a_failed_write_keeps_the_old_plot(monkeypatch):
    def fill_the_disk(_, path, **__):
        path.write_text("half")
        raise OSError("No space left on device")

    measuring(monkeypatch, lambda _: 0)
    monkeypatch.setattr(Figure, "savefig", fill_the_disk)
    Path("rates.png").write_text("old")
    assert main(["reproduce", "rates", "-o", "."]) == 1
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"rates.png": "old"}
