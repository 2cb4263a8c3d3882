import os
from functools import partialmethod
from itertools import islice

import pytest

# ONNX Runtime reports its use over the network, unless this is set before it is loaded.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# pytest runs a process per core, so each keeps its native libraries to one thread.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure(config):
    config.addinivalue_line("markers", "whole_portfolio: fit tables with every default candidate")


def pytest_collection_modifyitems(items):
    """Tests on the cluster run together, so that as a rule only one process has to start it."""
    items.sort(key=lambda item: "cluster_client" not in getattr(item, "fixturenames", ()))


@pytest.fixture(scope="session", autouse=True)
def _cheap_portfolio():
    """To save time, tables are fitted with three of the candidates."""
    from tests.internals import use_candidates

    with pytest.MonkeyPatch.context() as patch:
        use_candidates(patch, "linear", "boosting", "spline")
        yield


@pytest.fixture(scope="session", autouse=True)
def _compile_on_first_use():
    """A test then compiles only the kernels that it runs, and prints no line about it."""
    from tests.internals import instead_of_compiling

    with pytest.MonkeyPatch.context() as patch:
        instead_of_compiling(patch, lambda: None)
        yield


@pytest.fixture(autouse=True)
def _whole_portfolio(request, monkeypatch):
    from tests.internals import use_portfolio

    if request.node.get_closest_marker("whole_portfolio"):
        use_portfolio(monkeypatch)


@pytest.fixture
def two_folds(monkeypatch):
    """For tests that need every learner to run, but not five times."""
    from starhull.fitting import _splits

    five = _splits.stratified_folds
    monkeypatch.setattr(_splits, "stratified_folds", lambda *given: islice(five(*given), 2))


@pytest.fixture(scope="session")
def cluster_client():
    """A client of two worker processes on loopback; `with cluster_client.as_current()` to use it.

    Every test shares it, so a test that kills a worker waits until it has been restarted.
    """
    import dask
    from distributed import Client, LocalCluster

    with (
        # By default a killed worker is given up if a busy machine takes 15 s to restart it.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def synchronous_dask():
    """Dask computes on the calling thread, which is quickest for small arrays."""
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def closing_sqlite(monkeypatch):
    """Optuna never closes its pool of connections, of which Python 3.13 and later warn."""
    from optuna.storages import RDBStorage
    from sqlalchemy.pool import NullPool

    unpooled = partialmethod(RDBStorage.__init__, engine_kwargs={"poolclass": NullPool})
    monkeypatch.setattr(RDBStorage, "__init__", unpooled)
