import os
import time
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

import starhull
from starhull import InputError, StarClassifier, StarRegressor
from starhull.fitting import Workers
from tests.estimators.cluster_doubles import Fatal, Traced, Witness
from tests.estimators.doubles import Column, columns, noisy_copies

X, Y = noisy_copies()


@pytest.fixture
def on_cluster(cluster_client):
    return lambda **options: parallel_config("dask", client=cluster_client, **options)


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.02)
    return False


def bundles_on(client):
    keys = [str(key) for keys in client.has_what().values() for key in keys]
    return [key for key in keys if key.startswith(("Bundle", "_own_copy"))]


def send(function, calls, n_jobs=None):
    return Workers(n_jobs, 1).map(function, calls, [], one_at_a_time=False)


def assert_same(remote, local, X=X):
    assert remote.mixture_.members == local.mixture_.members
    np.testing.assert_array_equal(remote.mixture_.risks, local.mixture_.risks)
    np.testing.assert_array_equal(remote.mixture_.weights, local.mixture_.weights)
    np.testing.assert_array_equal(remote.predict(X), local.predict(X))


def test_a_classifier_equals_the_local_one(on_cluster):
    frame, labels = pd.DataFrame(X, columns=list("abc")), np.where(Y > 0, "yes", "no")
    tree = DecisionTreeClassifier(max_depth=1, random_state=0)
    model = StarClassifier([("linear", LogisticRegression()), ("tree", tree)], cv=3, time_limit=1e6)
    with on_cluster():
        remote = clone(model).fit(frame, labels, sample_weight=np.arange(1, 61))
    assert_same(remote, model.fit(frame, labels, sample_weight=np.arange(1, 61)), frame)


def test_a_search_equals_the_local_one_and_sends_its_data_once(on_cluster, tmp_path):
    log, search = tmp_path / "log", starhull.StarSearchCV(Column(), {"index": [0, 1, 2]}, cv=3)
    with on_cluster():
        remote = clone(search).fit(Traced(X, log), Y)
    assert list(Counter(log.read_text().split()).values()) == [1, 1]
    assert len(remote.mixture_.members) == 2
    assert_same(remote, search.fit(X, Y))
    np.testing.assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (remote, search)))


def test_fit_table_equals_the_local_one(on_cluster):
    table = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    tree = DecisionTreeRegressor(random_state=0)
    options = {"target": "y", "estimators": [("a", Ridge()), ("b", tree)], "holdout": 0.2}
    with on_cluster():
        remote = starhull.fit_table(table, **options)
    local = starhull.fit_table(table, **options)
    assert remote.summary.selection_loss == local.summary.selection_loss
    np.testing.assert_array_equal(*(m.predict(table)["prediction"] for m in (remote, local)))


def test_data_reaches_each_worker_once_and_leaves_with_the_fit(
    cluster_client, on_cluster, tmp_path
):
    def drop_spare_replicas(progress):
        assert bundles_on(cluster_client)
        cluster_client.amm.run_once()  # Dask does this every two seconds.

    log = tmp_path / "log"
    with on_cluster():
        model = StarRegressor(columns(3)).fit(Traced(X, log), Y, on_progress=drop_spare_replicas)
    # The scheduler shares this process, and passes the bytes on unread.
    arrivals = Counter(map(int, log.read_text().split()))
    assert arrivals == dict.fromkeys(cluster_client.run(os.getpid).values(), 1)
    assert len(model.estimators_) == 2
    assert eventually(lambda: not bundles_on(cluster_client))


def test_an_interrupted_fit_leaves_no_data_behind(cluster_client, on_cluster):
    def interrupt(progress):
        raise KeyboardInterrupt

    with on_cluster(), suppress(KeyboardInterrupt):
        StarRegressor(columns(3)).fit(X, Y, on_progress=interrupt)
    assert eventually(lambda: not bundles_on(cluster_client))


def test_changed_data_is_sent_anew(on_cluster):
    data, model = X.copy(), StarRegressor(columns(2), cv=2)
    with on_cluster():
        model.fit(data, Y)
        data[:, 1] = Y
        assert model.fit(data, Y).mixture_.risk == 0


def test_calls_are_drawn_only_as_threads_come_free(on_cluster):
    drawn = []
    calls = (drawn.append(number) or (-number,) for number in range(9))
    with on_cluster():
        finished = [(result, len(drawn)) for result in send(abs, calls)]
    assert sorted(result for result, _ in finished) == list(range(9))
    assert all(n_drawn <= done + 2 for done, (_, n_drawn) in enumerate(finished))
    assert finished[0][1] == 2


def test_fits_get_one_thread_and_the_callers_settings(cluster_client, on_cluster):
    def set_threads(count):
        import sklearn.ensemble  # noqa: F401  (loads OpenMP)

        before = max(
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        )
        threadpool_limits(count)
        return before

    workers = list(cluster_client.nthreads())

    def on_every_worker(count):
        tasks = [cluster_client.submit(set_threads, count, workers=w, pure=False) for w in workers]
        return cluster_client.gather(tasks)

    on_every_worker(2)
    with on_cluster(), config_context(working_memory=7):
        [member] = StarRegressor([("only", Witness())], cv=2).fit(X, Y).estimators_
    assert on_every_worker(1) == [2, 2]
    assert (member.threads_, member.working_memory_) == ({1}, 7)
    assert member.pid_ != os.getpid()


# joblib 1.5 warns of its own Dask backend, which `cross_val_score` uses.
@pytest.mark.filterwarnings("ignore:`apply_async` is deprecated:DeprecationWarning")
def test_a_fit_inside_a_worker_does_not_wait_for_its_own_thread(on_cluster):
    model = StarRegressor(columns(2), cv=2)
    with on_cluster():
        remote = cross_val_score(model, X, Y, cv=2)
    np.testing.assert_array_equal(remote, cross_val_score(model, X, Y, cv=2))


def test_one_job_stays_on_this_machine(on_cluster):
    with on_cluster():
        assert list(send(os.getpid, iter([()]), n_jobs=1)) == [os.getpid()]


def test_errors_reach_the_caller(on_cluster):
    with on_cluster():
        with pytest.raises(ZeroDivisionError):
            list(send(divmod, iter([(1, 0)])))
        with pytest.warns(starhull.StarhullWarning, match="MemoryError: too many rows"):
            StarRegressor([("a", Column()), ("b", Column(most_rows=1))], cv=2).fit(X, Y)


def test_another_version_on_a_worker_is_refused(on_cluster, monkeypatch):
    monkeypatch.setattr(starhull, "__version__", "0.0.0")
    with on_cluster(), pytest.raises(InputError, match=r"install starhull 0\.0\.0"):
        StarRegressor(columns(2)).fit(X, Y)


def test_a_cluster_without_workers_is_named():
    with (
        LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        parallel_config("dask", client=client, wait_for_workers_timeout=0.1),
        pytest.raises(TimeoutError, match="no running worker"),
    ):
        StarRegressor(columns(2)).fit(X, Y)


def test_survives_the_death_of_the_only_worker_with_the_data(cluster_client, on_cluster, tmp_path):
    log, split = tmp_path / "log", [(np.arange(30), np.arange(30, 60))]
    model = StarRegressor([("only", Fatal(mark=tmp_path / "died"))], cv=split)
    with on_cluster():
        remote = clone(model).fit(Traced(X, log), Y)
    cluster_client.wait_for_workers(2, timeout=300)
    first, *others = map(int, log.read_text().split())
    assert first not in cluster_client.run(os.getpid).values()
    assert len(others) == len(set(others)) > 0
    assert_same(remote, model.fit(X, Y))


def test_survives_a_death_among_many_fits(cluster_client, on_cluster, tmp_path):
    log = tmp_path / "log"
    model = StarRegressor([*columns(3), ("last", Fatal(2, tmp_path / "died"))])
    with on_cluster():
        remote = clone(model).fit(Traced(X, log), Y)
    cluster_client.wait_for_workers(2, timeout=300)
    assert (tmp_path / "died").exists()
    assert set(Counter(log.read_text().split()).values()) == {1}
    assert_same(remote, model.fit(X, Y))


def test_gives_up_on_a_call_that_is_always_lost(cluster_client, on_cluster, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionResetError

    monkeypatch.setattr(cluster_client, "scatter", refuse)
    with on_cluster(), pytest.raises(ChildProcessError, match="lost its Dask worker 4 times"):
        StarRegressor(columns(2)).fit(X, Y)
