"""Connecting to a Dask cluster, and running calls on it.

joblib's backend sends the data anew for each batch of calls, and cannot replace what a dead worker
held. So this takes only the backend's client, and places the data and the calls itself.
"""

import asyncio
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, field
from ipaddress import ip_address
from math import inf
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import Client, Future, KilledWorker
from distributed.comm import connect, parse_address, parse_host_port
from distributed.security import Security
from joblib import parallel_config
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

import starhull
from starhull._runtime import (
    InputError,
    SharedChange,
    UsageError,
    now,
    option,
    single_threaded_blas,
)

# A filter for any other package's warning might not unpickle on a worker.
_ON_EVERY_WORKER = ("builtins", "numpy", "scipy", "sklearn", "starhull")
_WARNING_FILTERS = SharedChange()
_POLL_SECONDS = 0.5  # Between looks at which workers are running.
_MAX_ATTEMPTS = 4  # A fit that loses this many workers is probably what kills them.
_LOST = object()  # The result of a call whose worker died.
_SECONDS_TO_CONNECT = 5
_TLS_SETTINGS = "Dask's distributed.comm.tls settings ca-file, client.cert and client.key"


def open_client(address: str, insecure: bool) -> Client:
    """Connects to a scheduler. Beyond this machine that takes TLS, unless it is `insecure`."""
    # Given no address, Client would start a cluster of its own.
    if not isinstance(address, str) or not address.strip():
        raise UsageError(
            f"{option('scheduler')} is empty, or not text: give an address such as tls://HOST:8786."
        )
    scheme, location = parse_address(address)
    try:
        if scheme == "tls" or insecure or _is_loopback(parse_host_port(location, 8786)[0]):
            _connect_once(address, is_tls=scheme == "tls")
            return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, MemoryError, TypeError, ValueError) as error:
        # Dask reads another protocol's reply as a vast length, hence MemoryError.
        cause = error if isinstance(error, TypeError | ValueError) else "none answered"
        certificates = f", and check {_TLS_SETTINGS}" if scheme == "tls" else ""
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({cause}). Check that it is running, give "
            f"the address that it printed, not its dashboard's{certificates}."
        ) from None
    raise UsageError(
        f"The table would travel to {address} without encryption. Give a tls:// address or, on a "
        f"network that you trust, {option('insecure', True)}."
    )


def _is_loopback(host: str) -> bool:
    """By the text alone, since looking a name up would itself use the network."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _connect_once(address: str, *, is_tls: bool) -> None:
    """Client's timeout misses a port that accepts and says nothing, as a dashboard's."""
    arguments = Security().get_connection_args("client")
    if is_tls and arguments["ssl_context"] is None:
        raise ValueError("no certificate is set")

    async def connect_and_close() -> None:
        await (await connect(address, **arguments)).close()

    # On a thread of its own, because a notebook's thread already runs an event loop.
    with futures.ThreadPoolExecutor(1) as thread:
        attempt = asyncio.wait_for(connect_and_close(), _SECONDS_TO_CONNECT)
        thread.submit(asyncio.run, attempt).result()


class Bundle:
    """Large objects that are sent together. Dask would take a bare list apart."""

    def __init__(self, objects: list[Any]) -> None:
        self.objects = objects


class Reference(NamedTuple):
    """Stands for an argument that is in a bundle."""

    bundle: int
    position: int


def _own_copy(bundle: Bundle) -> Bundle:
    """Gives a worker's copy a key of its own, as Dask drops idle replicas of one key."""
    return bundle


class RemoteCall:
    """A call, with the caller's scikit-learn settings and warning filters."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        self._function, self._args = function, args
        self.bundles = sorted({thing.bundle for thing in args if isinstance(thing, Reference)})
        self._config = get_config()
        self._filters = [
            rule for rule in warnings.filters if rule[2].__module__.startswith(_ON_EVERY_WORKER)
        ]

    def run(self, *bundles: Bundle) -> Any:
        """Runs on one thread: the worker's others have calls too, and more would regroup sums."""

        def unpack(thing: Any) -> Any:
            if not isinstance(thing, Reference):
                return thing
            return bundles[self.bundles.index(thing.bundle)].objects[thing.position]

        with (
            single_threaded_blas(),
            _WARNING_FILTERS.held(lambda: _filtering(self._filters)),
            ThreadpoolController().select(user_api="openmp").limit(limits=1),
            parallel_config("sequential"),
            config_context(**self._config),
        ):
            return self._function(*map(unpack, self._args))


@contextmanager
def _filtering(filters: list[Any]) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filters[:] = filters  # type: ignore[index]
        yield


@dataclass
class _Submission:
    call: RemoteCall
    worker: str = ""
    attempts: int = 0
    release: Callable[[], None] = field(init=False)  # Has Dask drop the task.


_Running = dict[futures.Future[Any], _Submission]


class Cluster:
    """One fit's use of a cluster. Workers keep its data until this object goes."""

    def __init__(self, backend: Any) -> None:
        self._backend, self._client = backend, backend.client
        self._bundles: list[Bundle] = []
        self._references: dict[int, Reference] = {}  # By id, which holds while the bundles do.
        self._uploads: dict[int, Future] = {}
        self._copies: dict[tuple[str, int], Future] = {}
        self._threads: dict[str, int] = {}
        self._last_poll = -inf

    def run(
        self, function: Callable[..., Any], calls: Iterator[Sequence[Any]], shared: Sequence[Any]
    ) -> Iterator[Any]:
        """Yields results as they finish. A call is drawn only when a worker's thread is free."""
        self._share(shared)
        jobs = (
            _Submission(RemoteCall(function, [self._references.get(id(v), v) for v in call]))
            for call in calls
        )
        running: _Running = {}
        try:
            # Inside a worker, as under `cross_val_score`, this frees the thread that waits.
            with self._backend.retrieval_context():
                yield from self._drive(jobs, running)
        finally:
            for job in running.values():
                job.release()

    def n_threads(self) -> int:
        self._await_workers()
        return sum(self._threads.values())

    def _drive(self, jobs: Iterator[_Submission], running: _Running) -> Iterator[Any]:
        lost: deque[_Submission] = deque()
        while True:
            if running:
                self._poll_workers()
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
            done, _ = futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED)
            for result in done:
                job = running.pop(result)
                if result.result() is _LOST:
                    lost.append(self._retry(job))
                else:
                    yield result.result()

    def _share(self, shared: Sequence[Any]) -> None:
        new = {id(thing): thing for thing in shared if id(thing) not in self._references}
        if new:
            self._references |= {
                key: Reference(len(self._bundles), position) for position, key in enumerate(new)
            }
            self._bundles.append(Bundle(list(new.values())))

    def _free_threads(self, running: _Running) -> list[str]:
        """Their workers' addresses, in turns, so that a few calls spread over the cluster."""
        busy = Counter(job.worker for job in running.values())
        free = [(n, w) for w, threads in self._threads.items() for n in range(busy[w], threads)]
        return [worker for _, worker in sorted(free)]

    def _submit(self, job: _Submission, worker: str) -> futures.Future[Any] | None:
        """The result to come; None if the worker, or the data, has just gone."""
        job.worker = worker
        options = {"workers": [worker], "allow_other_workers": True} | self._backend.submit_kwargs
        try:
            copies = [self._copy(worker, bundle) for bundle in job.call.bundles]
            key = f"starhull_fit-{uuid4().hex}"
            task = self._client.submit(job.call.run, *copies, key=key, **options)
        except (futures.CancelledError, KeyError, OSError):
            return None
        job.release = task.release
        return asyncio.run_coroutine_threadsafe(_fetch(task), self._client.loop.asyncio_loop)

    def _copy(self, worker: str, bundle: int) -> Future:
        """The worker's own copy. The bundle is uploaded once, and passed between workers."""
        if not _is_alive(self._copies.get((worker, bundle))):
            if not _is_alive(self._uploads.get(bundle)):
                self._uploads[bundle] = self._client.scatter(
                    self._bundles[bundle], workers=[worker], hash=False
                )
            self._copies[worker, bundle] = self._client.submit(
                _own_copy, self._uploads[bundle], workers=[worker], pure=False
            )
        return self._copies[worker, bundle]

    def _retry(self, job: _Submission) -> _Submission:
        job.attempts += 1
        if job.attempts == _MAX_ATTEMPTS:
            raise ChildProcessError(
                f"A fit lost its Dask worker {job.attempts} times. Each worker must hold all the "
                "data and a fit per thread: check the workers' logs and memory limit."
            )
        self._last_poll = -inf
        return job

    def _poll_workers(self) -> None:
        """Notes which workers take calls, and cancels what waits for one that does not."""
        if now() - self._last_poll < _POLL_SECONDS:
            return
        known = self._threads
        self._threads = self._client.sync(self._client.scheduler.ncores_running)
        self._last_poll = now()
        if new_workers := [worker for worker in self._threads if worker not in known]:
            self._check_installed(new_workers)
        for (worker, bundle), copy in list(self._copies.items()):
            if worker not in self._threads and copy.status != "finished":
                self._copies.pop((worker, bundle)).cancel()

    def _await_workers(self) -> None:
        self._poll_workers()
        while not self._threads:
            timeout = self._backend.wait_for_workers_timeout or None
            try:
                # An adaptive cluster starts workers only once it has a task.
                self._client.submit(int, pure=False).result(timeout=timeout)
            except TimeoutError:
                raise TimeoutError(
                    f"The Dask cluster at {self._client.scheduler.address} has had no running "
                    f"worker for {timeout:g} seconds: start some, or check their logs."
                ) from None
            self._poll_workers()

    def _check_installed(self, workers: list[str]) -> None:
        # Nested, so that it is sent by value.
        def installed() -> str:
            try:
                return f"starhull {__import__('starhull').__version__}"
            except ImportError:
                return "no starhull"

        wanted = f"starhull {starhull.__version__}"
        versions = self._client.run(installed, workers=workers, on_error="ignore")
        for worker, version in versions.items():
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
