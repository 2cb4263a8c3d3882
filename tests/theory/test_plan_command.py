import json

import numpy as np
import pytest

from starhull.cli import main


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch):
    # Age standardises to -1 or 1, so with one category and the constant |x|^2 = 3.
    rows = [
        f"{'ab'[row % 2 if row > 3 else 0]},{row * 1.5 + row % 2 * 90},"
        f"{20 + row % 2 * 30},{'xyz'[row % 3]}"
        for row in range(40)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["Kind,Price,Age,Home", *rows]))
    monkeypatch.chdir(tmp_path)


def run(capsys, line, status=0):
    assert main(["plan", *line.split()]) == status
    captured = capsys.readouterr()
    return captured.err if status else captured.out


def test_from_constants(capsys):
    printed = run(capsys, "--excess 0.1 --radius 2 --lipschitz 1")
    assert printed.startswith("With 400 rows, one pass of SGD comes on average within 0.1 ")
    assert ["RLM,", "lipschitz", "3,200", "0.0125", "0.025"] in map(str.split, printed.splitlines())
    document = json.loads(run(capsys, "--excess 0.1 --radius 2 --smoothness 1 --json"))
    assert [plan["n_rows"] for plan in document["plans"]] == [4800, 60_000]
    assert document["lipschitz"] is None


def test_from_a_table(capsys):
    line = "t.csv --target Kind --drop Price --excess 0.1 --radius 2"
    document = json.loads(run(capsys, f"{line} --json"))
    constants = [document[name] for name in ("lipschitz", "smoothness", "loss_at_zero")]
    assert constants == pytest.approx([3**0.5, 0.75, np.log(2)])
    assert document["plans"][0]["n_rows"] == 1200
    assert "the table has 40. Method" in " ".join(run(capsys, line).split())


def test_the_radius_is_estimated_and_says_so(capsys):
    document = json.loads(run(capsys, "t.csv --target Price --drop Kind --excess 0.1 --json"))
    assert document["radius"] == pytest.approx(0.94, abs=0.05)
    assert any("radius is an estimate" in note for note in document["notes"])
    assert any("half the squared error" in note for note in document["notes"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--radius 1", "--lipschitz or --smoothness"),
        ("--radius 0 --lipschitz 1", "--radius"),
        ("--radius 1 --lipschitz 1 --target Kind", "--target needs a table"),
        ("t.csv", "--target"),
        ("t.csv --target Kind --lipschitz 1", "comes from the table"),
    ],
)
def test_bad_arguments_name_their_cause(capsys, line, message):
    assert message in run(capsys, f"--excess 0.1 {line}", status=2)


def test_a_loss_must_suit_the_table(capsys):
    line = "t.csv --excess 0.1 --target Kind --loss huber"
    assert "not a loss for classification" in run(capsys, line, status=1)
