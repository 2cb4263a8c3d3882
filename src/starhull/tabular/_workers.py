"""Parallel fits whose results do not depend on how many run at once."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from starhull._threads import count_threads
from starhull.estimators._dispatch import dask_backend

# Under this many cells, starting the workers takes longer than they save.
_CELLS_WORTH_WORKERS = 1_000


def count_workers(n_jobs: int | None, n_cells: int) -> int:
    """`n_jobs` as a count. None is every core, or `OMP_NUM_THREADS`, unless the table is tiny."""
    if dask_backend() is not None:
        return 1 if n_jobs == 1 else -1
    return 1 if n_jobs is None and n_cells < _CELLS_WORTH_WORKERS else count_threads(n_jobs)


@contextmanager
def one_thread_per_fit() -> Iterator[None]:
    """Holds BLAS and OpenMP to one thread, here and in workers: more would regroup their sums."""

    # Nested, so that it is sent by value and runs before a worker's slow imports.
    def start_worker() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C, and ends them.
        warnings.formatwarning = lambda message, *_, **__: (
            f"Warning: {' '.join(str(message).split())}\n"
        )

    with (
        threadpool_limits(1),
        parallel_config("loky", inner_max_num_threads=1, initializer=start_worker)
        if dask_backend() is None
        else nullcontext(),  # A cluster's fits hold themselves to one thread.
    ):
        yield
