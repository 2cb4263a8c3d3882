"""Sending calls to workers: joblib's, or those of the Dask cluster that joblib is set to use."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed


def dask_backend() -> Any:
    """joblib's active backend if it is Dask's, or else None. Asking does not import Dask."""
    backend, _ = get_active_backend()
    return backend if type(backend).__name__ == "DaskDistributedBackend" else None


class Workers:
    """Those of one call of `fit`. A cluster keeps the fit's data while this object lives."""

    def __init__(self, n_jobs: int | None, pre_dispatch: int | str = "2*n_jobs") -> None:
        self._n_jobs, self._pre_dispatch, self._cluster = n_jobs, pre_dispatch, None
        if (backend := dask_backend()) is not None and n_jobs != 1:
            from starhull.selection._cluster import Cluster

            self._cluster = Cluster(backend)

    @property
    def count(self) -> int:
        return (
            effective_n_jobs(self._n_jobs) if self._cluster is None else self._cluster.n_threads()
        )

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
        parallel = Parallel(
            n_jobs=self._n_jobs,
            backend=None if dask_backend() is None else "sequential",
            return_as="generator_unordered",
            pre_dispatch="n_jobs" if one_at_a_time else self._pre_dispatch,
            batch_size=1 if one_at_a_time else "auto",
        )
        return parallel(delayed(function)(*arguments) for arguments in calls)
