from threadpoolctl import threadpool_info, threadpool_limits

from starhull._runtime._threads import single_threaded_blas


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
