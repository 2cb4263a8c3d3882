"""Where jobs run: on which workers, with how many threads, and through which cache."""

import gc
import os
import signal
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs, parallel_config
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from starhull._runtime import Deadline, InputError, count_threads, end_with_parent, option
from starhull.fitting.learners._base import Learner
from starhull.fitting.selection._cache import Cache
from starhull.fitting.selection._job import Job, JobResult, Split, run_job
from starhull.fitting.selection._scorer import Scorer
from starhull.losses import Objective
from starhull.tables import Dataset

_ROWS_CHECKED_AFTER_REFIT = 100  # Enough to show that the refitted model can predict.
_SECONDS_FOR_A_WORKER = 60  # Of waiting for a cluster that has none.
# Under this many cells or seconds, starting the workers takes longer than they save.
_CELLS_WORTH_WORKERS = 1_000
_SECONDS_WORTH_WORKERS = 8.0
_MAX_CELLS_IN_WORKERS = 80_000_000  # Over all workers, since each has its own bins and encodings.
_MAX_CELLS_IN_THREADS = 160_000_000  # Threads share those, but not their scores and matrices.
# From here the work is in long calls that release the GIL, and threads share bins and encodings.
ROWS_FOR_THREADS = 50_000


def dask_backend() -> Any:
    """joblib's active backend if it is Dask's, or else None. Asking does not import Dask."""
    backend, _ = get_active_backend()
    return backend if type(backend).__name__ == "DaskDistributedBackend" else None


@contextmanager
def fitting_on(address: str | None, insecure: bool) -> Iterator[None]:
    """Sends fits to the Dask scheduler at `address`. With None they run where joblib is set to."""
    if address is None:
        yield
        return
    try:
        import_module("distributed")
    except ModuleNotFoundError:
        remedy = "pip install 'starhull[dask]'"
        raise InputError(f"{option('scheduler')} needs Dask: {remedy}.") from None
    from starhull.fitting.selection._cluster import open_client

    with (
        open_client(address, insecure) as client,
        parallel_config("dask", client=client, wait_for_workers_timeout=_SECONDS_FOR_A_WORKER),
    ):
        yield


def count_workers(
    n_jobs: int | None, n_cells: int, deadline: Deadline, in_threads: bool = False
) -> tuple[int, int]:
    """Returns how many fits to run at once, and how many cores they share.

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


class Workers:
    """joblib's workers, or its Dask cluster, which keeps the fit's data while this object lives."""

    def __init__(self, n_jobs: int | None, pre_dispatch: int | str = "2*n_jobs") -> None:
        self._n_jobs, self._pre_dispatch, self._cluster = n_jobs, pre_dispatch, None
        if (backend := dask_backend()) is not None and n_jobs != 1:
            from starhull.fitting.selection._cluster import Cluster

            self._cluster = Cluster(backend)

    @property
    def count(self) -> int:
        return self._cluster.n_threads() if self._cluster else effective_n_jobs(self._n_jobs)

    def map(
        self,
        function: Callable[..., Any],
        calls: Iterator[Sequence[Any]],
        shared: Sequence[Any],
        *,
        one_at_a_time: bool,
    ) -> Iterator[Any]:
        """Yields results as they finish. `shared` holds the large objects that recur as arguments.

        With `one_at_a_time`, a call is drawn only when a worker is free, and returns on its own.
        On a cluster that is always so, and every worker thread is used unless `n_jobs` is 1.
        """
        if self._cluster is not None:
            return self._cluster.run(function, calls, shared)
        backend, _ = get_active_backend()
        tasks = (delayed(function)(*arguments) for arguments in calls)
        if not backend.supports_return_generator:
            return self._map_in_rounds(tasks, self.count if one_at_a_time else None)
        parallel = Parallel(
            n_jobs=self._n_jobs,
            backend=None if dask_backend() is None else "sequential",
            return_as="generator_unordered",
            pre_dispatch="n_jobs" if one_at_a_time else self._pre_dispatch,
            batch_size=1 if one_at_a_time else "auto",
            **_worker_options(),
        )
        return parallel(tasks)

    def _map_in_rounds(self, tasks: Iterator[Any], size: int | None) -> Iterator[Any]:
        """Runs `size` tasks at a time, for a backend that returns nothing until all end."""
        with Parallel(self._n_jobs, pre_dispatch=self._pre_dispatch, **_worker_options()) as run:
            while batch := list(islice(tasks, size)):
                yield from run(batch)


def _worker_options() -> dict[str, Any]:
    """Arguments of `Parallel` that make worker processes end with this one."""
    backend, _ = get_active_backend()
    if not isinstance(backend, LokyBackend | MultiprocessingBackend):
        return {}
    options = backend.backend_kwargs
    arguments = (os.getpid(), options.get("initializer"), options.get("initargs", ()))
    return {"initializer": end_with_parent, "initargs": arguments}


class Progress(NamedTuple):
    """One finished fit: the `done`-th of `total` cross-validation fits, or of `total` refits."""

    name: str
    split: int | None  # None for a refit on all rows
    done: int
    total: int
    failure: str | None


OnProgress = Callable[[Progress], object] | None
MayStart = Callable[[Job], bool] | None


@dataclass(frozen=True, eq=False)
class Runner:
    """Runs the jobs of one call of `fit`.

    Attributes
    ----------
    objective : Objective or None
        None for a search that cannot mix, whose fits are only scored.
    n_cores : int
        Where fewer fits than this run at once, each gets the spare cores as threads.
    measures_latency : bool
        Whether to time each candidate's model of the first split, on one row at a time.
    """

    learners: Mapping[Any, Learner]
    data: Dataset
    objective: Objective | None
    splits: Sequence[Split]
    workers: Workers
    cache: Cache | None = None
    on_progress: OnProgress = None
    scorer: Scorer | None = None
    n_cores: int = 1
    measures_latency: bool = False

    def run(self, jobs: Sequence[Job], may_start: MayStart = None) -> Iterator[JobResult]:
        """Yields cached fits, then the others as they finish, except those that may not start."""
        for done, fit in enumerate(self._run(jobs, may_start), start=1):
            if self.on_progress is not None:
                failure = None if fit.failure is None else str(fit.failure)
                self.on_progress(Progress(fit.name, fit.split, done, len(jobs), failure))
            yield fit

    @cached_property
    def _refit_split(self) -> Split:
        """A refit trains on every row, and predicts a few to show that it can."""
        return Split(None, np.arange(min(len(self.data), _ROWS_CHECKED_AFTER_REFIT)))

    def _run(self, jobs: Sequence[Job], may_start: MayStart) -> Iterator[JobResult]:
        cache, keys, waiting = self.cache, {}, []
        splits = dict([(None, self._refit_split), *enumerate(self.splits)])
        common = (self.data, self.objective, self.scorer)
        for job in jobs:
            job = job._replace(measures_latency=self.measures_latency and job.split == 0)
            causes = (
                self.learners[job.name],
                splits[job.split],
                job.last_stage,
                job.keeps_model,
                job.measures_latency,
                *common,
            )
            if cache and (key := cache.key(*causes)):
                keys[job.name, job.split] = key
                if fit := cache.get(key, job.name, job.split):
                    yield fit
                    continue
            waiting.append(job)
        if not waiting:
            return
        # LightGBM keeps one count for the process, which must not change while any fit runs.
        n_threads = max(1, self.n_cores // min(self.workers.count, len(waiting)))
        calls = (
            (job, splits[job.split], self.learners[job.name], *common, n_threads)
            for job in waiting
            if may_start is None or may_start(job)
        )
        shared = [*common, *self.learners.values(), *splits.values()]
        one_at_a_time = cache is not None or may_start is not None
        for fit in self.workers.map(run_job, calls, shared, one_at_a_time=one_at_a_time):
            # A failure may be the machine's, such as a lack of memory, so it is tried again.
            is_finished = fit.failure is None and not fit.was_cut_short
            if cache and is_finished and (fit.name, fit.split) in keys:
                cache.put(keys[fit.name, fit.split], fit)
            yield fit
