"""Parallel fits whose results do not depend on how many run at once."""

import gc
import signal
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from starhull._runtime import Deadline, count_threads
from starhull.fitting.selection._runner import dask_backend

# Under this many cells or seconds, starting the workers takes longer than they save.
_CELLS_WORTH_WORKERS = 1_000
_SECONDS_WORTH_WORKERS = 8.0
_MAX_CELLS_IN_WORKERS = 80_000_000  # Over all workers, since each has its own bins and encodings.
_MAX_CELLS_IN_THREADS = 160_000_000  # Threads share those, but not their scores and matrices.
# From here the work is in long calls that release the GIL, and threads share bins and encodings.
ROWS_FOR_THREADS = 50_000


def count_workers(
    n_jobs: int | None, n_cells: int, deadline: Deadline, in_threads: bool = False
) -> tuple[int, int]:
    """The fits to run at once, and the cores that they share.

    An `n_jobs` of None is every core, or `OMP_NUM_THREADS`, with processes only if they save time.
    """
    if dask_backend() is not None:
        return 1 if n_jobs == 1 else -1, 1
    n_cores = count_threads(n_jobs)
    if in_threads:
        return min(n_cores, max(1, _MAX_CELLS_IN_THREADS // n_cells)), n_cores
    if n_jobs is not None:
        return n_cores, n_cores
    if n_cells < _CELLS_WORTH_WORKERS or deadline.seconds_left < _SECONDS_WORTH_WORKERS:
        return 1, n_cores
    return min(n_cores, max(1, _MAX_CELLS_IN_WORKERS // n_cells)), n_cores


@contextmanager
def one_thread_per_fit(in_threads: bool = False) -> Iterator[None]:
    """Holds BLAS and OpenMP to one thread, here and in workers: more would regroup their sums."""

    # Nested, so that it is sent by value and runs before a worker's slow imports.
    def start_worker() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C, and ends them.
        warnings.formatwarning = lambda message, *_, **__: (
            f"Warning: {' '.join(str(message).split())}\n"
        )
        # Import now, so that the imports do not use up the time budget of the worker's first job.
        import_module("starhull.fitting._portfolio")
        gc.freeze()  # Searching the modules for garbage would hold up the worker's exit.

    backend: AbstractContextManager[object]
    if dask_backend() is not None:
        backend = nullcontext()  # A cluster's fits hold themselves to one thread.
    elif in_threads:
        backend = parallel_config("threading")
    else:
        backend = parallel_config("loky", inner_max_num_threads=1, initializer=start_worker)
    with threadpool_limits(1), backend:
        yield
