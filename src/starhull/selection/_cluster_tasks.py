"""What travels to a Dask worker, and how a call runs there."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from joblib import parallel_config
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from starhull._runtime import SharedChange, single_threaded_blas

# A filter for any other package's warning might not unpickle on a worker.
_ON_EVERY_WORKER = ("builtins", "numpy", "scipy", "sklearn", "starhull")


class Bundle:
    """Large objects that are sent together. Dask would take a bare list apart."""

    def __init__(self, objects: list[Any]) -> None:
        self.objects = objects


class Reference(NamedTuple):
    """Stands for an argument that is in a bundle."""

    bundle: int
    position: int


def keep(bundle: Bundle) -> Bundle:
    """Gives a worker's copy a key of its own, as Dask drops idle replicas of one key."""
    return bundle


class Task:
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


_WARNING_FILTERS = SharedChange()
