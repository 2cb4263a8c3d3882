"""Shared by the benchmarks: interleaved timing, and thread limits that cover every library."""

import os
import time
from contextlib import contextmanager
from statistics import median

from joblib import cpu_count
from threadpoolctl import threadpool_limits

THREAD_COUNTS = sorted({1, cpu_count()})


@contextmanager
def threads(count):
    """starhull reads OMP_NUM_THREADS at each call; BLAS and OpenMP are told directly."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        del os.environ["OMP_NUM_THREADS"]


def median_seconds(jobs, repeats=7, pause=0.15):
    """Warm each job up, then time them in turns, so that a noisy spell hits all alike."""
    times = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            # Idle BLAS threads spin for a while, and would slow the next job.
            time.sleep(pause)
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: median(seconds[1:]) for name, seconds in times.items()}
