"""Running calls on a Dask cluster.

joblib's backend sends the data anew for each batch of calls, and cannot replace what a dead worker
held. So this takes only the backend's client, and places the data and the calls itself.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field, replace
from math import inf
from time import monotonic
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from distributed import Future, KilledWorker

import starhull
from starhull._runtime import InputError
from starhull.data import Target
from starhull.selection._cluster_tasks import Parcel, Place, Task, keep

_SECONDS_BETWEEN_ROLL_CALLS = 0.5
_MOST_ATTEMPTS = 4
_LOST = object()


@dataclass
class _Job:
    task: Task
    worker: str = ""
    attempts: int = 0
    release: Callable[[], None] = field(init=False)  # Has Dask drop the task.


_Running = dict[futures.Future[Any], _Job]
_Calls = Iterator[tuple[Sequence[Any], Mapping[str, Any]]]

# Each fit makes its own Target and drops it at the end, so that is how long its data stays.
_BY_FIT: WeakKeyDictionary[Target, "_Cluster"] = WeakKeyDictionary()


def run_on_cluster(
    backend: Any, function: Callable[..., Any], calls: _Calls, shared: Sequence[Any]
) -> Iterator[Any]:
    """`dispatch` for joblib's Dask backend. What an earlier round sent is not sent again."""
    cluster = _Cluster(backend)
    # A search that can mix nothing has no Target, and only one round.
    if target := next((thing for thing in shared if isinstance(thing, Target)), None):
        cluster = _BY_FIT.setdefault(target, cluster)
    return cluster.run(function, calls, shared)


class _Cluster:
    """One fit's use of a cluster. Workers keep its data until this object goes."""

    def __init__(self, backend: Any) -> None:
        self._backend, self._client = backend, backend.client
        self._parcels: list[Parcel] = []
        self._places: dict[int, Place] = {}  # By id, which holds while the parcels do.
        self._uploads: dict[int, Future] = {}
        self._copies: dict[tuple[str, int], Future] = {}
        self._threads: dict[str, int] = {}
        self._last_roll_call = -inf

    def run(
        self, function: Callable[..., Any], calls: _Calls, shared: Sequence[Any]
    ) -> Iterator[Any]:
        """Yields results as they finish. A call is drawn only when a worker's thread is free."""
        self._pack(shared)
        jobs = (_Job(self._make_task(function, *call)) for call in calls)
        running: _Running = {}
        try:
            # Inside a worker, as under `cross_val_score`, this frees the thread that waits.
            with self._backend.retrieval_context():
                yield from self._drive(jobs, running)
        finally:
            for job in running.values():
                job.release()

    def _drive(self, jobs: Iterator[_Job], running: _Running) -> Iterator[Any]:
        lost: deque[_Job] = deque()
        while True:
            if running:
                self._call_roll()
            else:
                self._await_workers()
            for worker in self._free_threads(running):
                job = lost.popleft() if lost else next(jobs, None)
                if job is None:
                    break
                if (result := self._submit(job, worker)) is None:
                    lost.append(self._retry(job))
                    break
                running[result] = job
            if not running and not lost:
                return
            done, _ = futures.wait(running, _SECONDS_BETWEEN_ROLL_CALLS, futures.FIRST_COMPLETED)
            for result in done:
                job = running.pop(result)
                if result.result() is _LOST:
                    lost.append(self._retry(job))
                else:
                    yield result.result()

    def _pack(self, shared: Sequence[Any]) -> None:
        new = {id(thing): thing for thing in shared if id(thing) not in self._places}
        if new:
            self._places |= {key: Place(len(self._parcels), at) for at, key in enumerate(new)}
            # Holding the Target itself would keep this object for ever.
            things = [replace(t) if isinstance(t, Target) else t for t in new.values()]
            self._parcels.append(Parcel(things))

    def _make_task(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Task:
        return Task(
            function,
            [self._places.get(id(thing), thing) for thing in args],
            {name: self._places.get(id(thing), thing) for name, thing in kwargs.items()},
        )

    def _free_threads(self, running: _Running) -> list[str]:
        """Their workers' addresses, in turns, so that a few calls spread over the cluster."""
        busy = Counter(job.worker for job in running.values())
        free = [(n, w) for w, threads in self._threads.items() for n in range(busy[w], threads)]
        return [worker for _, worker in sorted(free)]

    def _submit(self, job: _Job, worker: str) -> futures.Future[Any] | None:
        """The result to come; None if the worker, or the data, has just gone."""
        job.worker = worker
        options = {"workers": [worker], "allow_other_workers": True} | self._backend.submit_kwargs
        try:
            copies = [self._copy(worker, parcel) for parcel in job.task.parcels]
            key = f"starhull_fit-{uuid4().hex}"
            task = self._client.submit(job.task.run, *copies, key=key, **options)
        except (futures.CancelledError, KeyError, OSError):
            return None
        job.release = task.release
        return asyncio.run_coroutine_threadsafe(_fetch(task), self._client.loop.asyncio_loop)

    def _copy(self, worker: str, parcel: int) -> Future:
        """The worker's own copy. The parcel is uploaded once, and passed between workers."""
        if not _is_alive(self._copies.get((worker, parcel))):
            if not _is_alive(self._uploads.get(parcel)):
                self._uploads[parcel] = self._client.scatter(
                    self._parcels[parcel], workers=[worker], hash=False
                )
            self._copies[worker, parcel] = self._client.submit(
                keep, self._uploads[parcel], workers=[worker], pure=False
            )
        return self._copies[worker, parcel]

    def _retry(self, job: _Job) -> _Job:
        job.attempts += 1
        if job.attempts == _MOST_ATTEMPTS:
            raise ChildProcessError(
                f"A fit lost its Dask worker {job.attempts} times. Each worker must hold all the "
                "data and a fit per thread: check the workers' logs and memory limit."
            )
        self._last_roll_call = -inf
        return job

    def _call_roll(self) -> None:
        """Notes which workers take calls, and cancels what waits for one that does not."""
        if monotonic() - self._last_roll_call < _SECONDS_BETWEEN_ROLL_CALLS:
            return
        known = self._threads
        self._threads = self._client.sync(self._client.scheduler.ncores_running)
        self._last_roll_call = monotonic()
        if newcomers := [worker for worker in self._threads if worker not in known]:
            self._check_installed(newcomers)
        for (worker, parcel), copy in list(self._copies.items()):
            if worker not in self._threads and copy.status != "finished":
                self._copies.pop((worker, parcel)).cancel()

    def _await_workers(self) -> None:
        self._call_roll()
        while not self._threads:
            patience = self._backend.wait_for_workers_timeout or None
            try:
                # An adaptive cluster starts workers only once it has a task.
                self._client.submit(int, pure=False).result(timeout=patience)
            except TimeoutError:
                raise TimeoutError(
                    f"The Dask cluster at {self._client.scheduler.address} has had no running "
                    f"worker for {patience:g} seconds: start some, or check their logs."
                ) from None
            self._call_roll()

    def _check_installed(self, workers: list[str]) -> None:
        # Nested, so that it is sent by value.
        def installed() -> str:
            try:
                return f"starhull {__import__('starhull').__version__}"
            except ImportError:
                return "no starhull"

        wanted = f"starhull {starhull.__version__}"
        found = self._client.run(installed, workers=workers, on_error="ignore")
        for worker, version in found.items():
            if version != wanted:
                raise InputError(
                    f"The Dask worker {worker} has {version}: install {wanted} on the scheduler "
                    "and on every worker."
                )


async def _fetch(task: Future) -> Any:
    try:
        return await task.client.gather(task, asynchronous=True)
    except (futures.CancelledError, KilledWorker):
        return _LOST


def _is_alive(future: Future | None) -> bool:
    return future is not None and future.status in ("pending", "finished")
