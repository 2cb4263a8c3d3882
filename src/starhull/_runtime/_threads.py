"""A thread pool that lives for one call, so that forking and nesting are safe."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, partial
from itertools import pairwise
from math import inf
from threading import Lock
from typing import Any, Self, TypeVar

from starhull._runtime._clock import raise_if_late
from starhull._runtime._errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")


def count_threads(n_jobs: int | None = None) -> int:
    """Threads to use. None means every core, or `OMP_NUM_THREADS`; -1 every core, -2 all but one.

    joblib and Dask set `OMP_NUM_THREADS` in their workers, so nested calls do not oversubscribe.
    """
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0: give a number of threads, or -1 for every core.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = _count_cores()
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(cores, int(limit))) if limit.isdecimal() else cores
    return max(1, cores + 1 + n_jobs)


@cache
def _count_cores() -> int:
    """joblib knows a container's CPU quota, but reading it would slow down every small fit."""
    from joblib import cpu_count

    return cpu_count()


def slices(count: int, size: int) -> list[slice]:
    """Cuts `count` items into blocks of `size`, or of one item if that is less."""
    size = max(1, size)
    return [slice(start, start + size) for start in range(0, count, size)]


def split_range(start: int, stop: int, parts: int) -> list[tuple[int, int]]:
    """At most `parts` non-empty, nearly equal ranges that cover [start, stop)."""
    edges = [start + (stop - start) * part // parts for part in range(parts + 1)]
    return [(low, high) for low, high in pairwise(edges) if high > low]


@cache
def _native_pools() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class SharedChange:
    """A change to the whole process: the first thread in makes it, and the last out undoes it."""

    def __init__(self) -> None:
        self._lock, self._n_holders, self._undo = Lock(), 0, ExitStack()

    @contextmanager
    def held(self, change: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
        with self._lock:
            if self._n_holders == 0:
                self._undo.enter_context(change())
            self._n_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_holders -= 1
                if self._n_holders == 0:
                    self._undo.close()


_BLAS_LIMIT = SharedChange()


def single_threaded_blas(cells: float = inf) -> AbstractContextManager[Any]:
    """Keep BLAS to the calling thread, so that it neither competes with a Pool nor varies sums."""
    if cells < 4096:  # BLAS starts no threads for so little, and the limit itself takes time.
        return nullcontext()
    return _BLAS_LIMIT.held(partial(_native_pools().limit, limits=1, user_api="blas"))


class Pool:
    """Runs tasks on the calling thread and its helpers, and returns the results in order.

    Callers cut work by its size, never by the thread count, and add results in task order. That
    keeps every sum identical whatever the number of threads.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_threads = count_threads(n_jobs)
        self._helpers: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._helpers is not None:
            self._helpers.shutdown()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """`[function(task) for task in tasks]`, in parallel."""
        raise_if_late()  # Every pass of every solver comes through here.
        if self.n_threads == 1 or len(tasks) < 2:
            return [function(task) for task in tasks]
        self._helpers = self._helpers or ThreadPoolExecutor(self.n_threads - 1)
        waiting = list(enumerate(tasks))[::-1]
        results: dict[int, Result] = {}

        def work() -> None:
            while True:
                try:
                    index, task = waiting.pop()
                except IndexError:
                    return
                results[index] = function(task)

        # The context carries NumPy's error state to the helpers.
        n_helpers = min(self.n_threads, len(tasks)) - 1
        helpers = [self._helpers.submit(copy_context().run, work) for _ in range(n_helpers)]
        try:
            work()
        finally:
            waiting.clear()  # After an error or Ctrl-C, the helpers take no further task.
        for helper in helpers:
            helper.result()
        return [results[index] for index in range(len(tasks))]
