import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import dask
import pytest
from distributed import LocalCluster, Security
from sklearn.linear_model import Ridge

import starhull
from starhull.cli import main
from starhull.fitting.selection import _cluster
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
    monkeypatch.setattr(_cluster, "_SECONDS_TO_CONNECT", 0.2)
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


@pytest.fixture
def connect(monkeypatch):
    """Stands in for the connection, and fails the test on any use of the network."""
    for name in ("getaddrinfo", "gethostbyname", "socket"):
        monkeypatch.setattr(socket, name, Mock(side_effect=AssertionError(name)))
    monkeypatch.setattr(_cluster, "_connect_once", attempt := Mock(side_effect=OSError))
    return attempt


@pytest.mark.parametrize(
    "address",
    [
        "host.invalid:8786",
        "tcp://192.0.2.1:8786",
        "ws://host.invalid",
        "tcp://[2001:db8::1]:8786",
        "tcp://localhost.invalid:8786",
        "tcp://127.0.0.1.invalid:8786",
    ],
)
def test_another_machine_needs_tls(address, connect, capsys):
    assert main([*FIT, "--scheduler", address]) == 2
    assert "tls:// address or, on a network that you trust, --insecure" in capsys.readouterr().err
    with pytest.raises(starhull.InputError, match="insecure=True"):
        starhull.fit_table("table.csv", "y", scheduler=address)
    connect.assert_not_called()


@pytest.mark.parametrize(
    "options",
    [
        ["tls://host.invalid:8786"],
        ["tcp://host.invalid:8786", "--insecure"],
        ["LocalHost:8786"],
        ["tcp://127.0.0.2:8786"],
        ["[::1]:8786"],
    ],
)
def test_tls_loopback_and_insecure_are_tried(options, connect):
    assert main([*FIT, "--scheduler", *options]) == 1
    connect.assert_called_once()


def test_a_cluster_with_tls():
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dask"
    command = [*request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, check=True, capture_output=True)
    pair = {"cert": "cert.pem", "key": "key.pem"}
    settings = {"ca-file": "cert.pem", "client": pair, "scheduler": pair, "worker": pair}
    with (
        dask.config.set(
            {"distributed.comm.tls": dask.config.get("distributed.comm.tls") | settings}
        ),
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            protocol="tls",
            security=Security(require_encryption=True),
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        address, ridges = cluster.scheduler_address, [("ridge", Ridge())]
        starhull.fit_table("table.csv", "y", estimators=ridges, scheduler=address)
        assert address.startswith("tls://")
        assert cluster.workers[0].state.executed_count >= 5
    with pytest.raises(starhull.InputError, match=r"no certificate is set.*client\.cert"):
        starhull.fit_table("table.csv", "y", scheduler=address)
