"""Sending calls to workers: joblib's, or those of the Dask cluster that joblib is set to use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


def dask_backend() -> Any:
    """joblib's active backend if it is Dask's, or else None. Asking does not import Dask."""
    backend, _ = get_active_backend()
    return backend if type(backend).__name__ == "DaskDistributedBackend" else None


def dispatch(
    function: Callable[..., Any],
    calls: Iterator[Call],
    shared: Sequence[Any],
    *,
    n_jobs: int | None,
    pre_dispatch: int | str,
    one_at_a_time: bool,
) -> Iterator[Any]:
    """Yields results as they finish. `shared` holds the large objects that recur as arguments.

    With `one_at_a_time`, a call is drawn only when a worker is free, and returns on its own.
    On a cluster that is always so, and every worker thread is used unless `n_jobs` is 1.
    """
    backend = dask_backend()
    if backend is not None and n_jobs != 1:
        from starhull.selection._cluster import run_on_cluster

        return run_on_cluster(backend, function, calls, shared)
    parallel = Parallel(
        n_jobs=n_jobs,
        backend=None if backend is None else "sequential",
        return_as="generator_unordered",
        pre_dispatch="n_jobs" if one_at_a_time else pre_dispatch,
        batch_size=1 if one_at_a_time else "auto",
    )
    return parallel(delayed(function)(*call.args, **call.kwargs) for call in calls)
