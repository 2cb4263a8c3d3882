from threadpoolctl import threadpool_info, threadpool_limits

from starhull._runtime import _threads
from starhull._runtime._threads import count_threads, single_threaded_blas


def test_threads_stay_within_the_cpu_quota(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 37)
    monkeypatch.setattr(_threads, "_count_cores", _threads._count_cores.__wrapped__)
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert [count_threads(n_jobs) for n_jobs in (None, -1, -2, 40)] == [37, 37, 36, 40]


def test_overlapping_limits_on_blas_hold_until_the_last_ends():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = single_threaded_blas(), single_threaded_blas()
    with threadpool_limits(2, "blas"):
        before = counts()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() == {1}
        assert counts() == before
