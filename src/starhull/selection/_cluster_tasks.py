"""What travels to a Dask worker, and how a call runs there."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from joblib import parallel_config
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from starhull._runtime import SharedChange, single_threaded_blas

# A filter for any other package's warning might not unpickle on a worker.
_ON_EVERY_WORKER = ("builtins", "numpy", "scipy", "sklearn", "starhull")


class Parcel:
    """Large objects that are sent together. Dask would take a bare list apart."""

    def __init__(self, things: list[Any]) -> None:
        self.things = things


class Place(NamedTuple):
    """Stands for an argument that is in a parcel."""

    parcel: int
    position: int


def keep(parcel: Parcel) -> Parcel:
    """Gives a worker's copy a key of its own, as Dask drops idle replicas of one key."""
    return parcel


class Task:
    """A call, with the caller's scikit-learn settings and warning filters."""

    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self._function, self._args, self._kwargs = function, args, kwargs
        arguments = (*args, *kwargs.values())
        self.parcels = sorted({thing.parcel for thing in arguments if isinstance(thing, Place)})
        self._config = get_config()
        self._filters = [
            rule for rule in warnings.filters if rule[2].__module__.startswith(_ON_EVERY_WORKER)
        ]

    def run(self, *parcels: Parcel) -> Any:
        """Runs on one thread: the worker's others have calls too, and more would regroup sums."""

        def unpack(thing: Any) -> Any:
            if not isinstance(thing, Place):
                return thing
            return parcels[self.parcels.index(thing.parcel)].things[thing.position]

        with (
            single_threaded_blas(),
            _WARNING_FILTERS.held(lambda: _filtering(self._filters)),
            ThreadpoolController().select(user_api="openmp").limit(limits=1),
            parallel_config("sequential"),
            config_context(**self._config),
        ):
            kwargs = {name: unpack(thing) for name, thing in self._kwargs.items()}
            return self._function(*map(unpack, self._args), **kwargs)


@contextmanager
def _filtering(filters: list[Any]) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filters[:] = filters  # type: ignore[index]
        yield


_WARNING_FILTERS = SharedChange()
