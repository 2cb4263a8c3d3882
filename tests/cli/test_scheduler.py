import socket
import sys
from pathlib import Path

import pytest
from sklearn.linear_model import Ridge

import starhull
from starhull.cli import _scheduler, main
from tests.cli.estimators import fit_with
from tests.estimators.doubles import noisy_copies

FIT = ["fit", "table.csv", "--target", "y"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{a},{b},{c},{y}\n" for (a, b, c), y in zip(*noisy_copies(), strict=True))
    Path("table.csv").write_text("a,b,c,y\n" + "".join(rows))


def test_the_cluster_fits_the_same_model(cluster_client, monkeypatch):
    portfolio = [(f"ridge {alpha}", Ridge(alpha)) for alpha in (1, 100)]
    fit_with(portfolio, monkeypatch)
    assert main([*FIT, "-o", "local.starhull"]) == 0
    monkeypatch.setattr(Ridge, "fit", None)  # Only the workers can fit now.
    assert main([*FIT, "--scheduler", cluster_client.scheduler.address]) == 0
    remote, local = (starhull.load(f"{name}.starhull") for name in ("table", "local"))
    assert remote.summary.selection_loss == local.summary.selection_loss
    assert remote.summary.members == local.summary.members


@pytest.mark.parametrize("accepts", [False, True], ids=["closed", "silent"])
def test_an_unreachable_scheduler_is_one_line(accepts, capsys, monkeypatch):
    monkeypatch.setattr(_scheduler, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if accepts:
            deaf.listen()
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert main([*FIT, "--scheduler", address]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert f"Cannot reach a Dask scheduler at {address}" in line


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--scheduler", " "], 2, "--scheduler is empty"),
        (["--scheduler", "tcp://127.0.0.1:port"], 1, "Cannot reach"),
        (["--scheduler", "unused", "--jobs", "2"], 2, "leave out --jobs"),
    ],
    ids=["empty", "malformed", "jobs"],
)
def test_bad_options(options, status, message, capsys):
    assert main([*FIT, *options]) == status
    assert message in capsys.readouterr().err


def test_a_missing_extra_is_named(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main([*FIT, "--scheduler", "unused"]) == 1
    assert "pip install 'starhull[dask]'" in capsys.readouterr().err
