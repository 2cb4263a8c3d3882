"""Sending calls to workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sklearn.utils.parallel import Parallel, delayed


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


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
    """
    parallel = Parallel(
        n_jobs=n_jobs,
        return_as="generator_unordered",
        pre_dispatch="n_jobs" if one_at_a_time else pre_dispatch,
        batch_size=1 if one_at_a_time else "auto",
    )
    return parallel(delayed(function)(*call.args, **call.kwargs) for call in calls)
