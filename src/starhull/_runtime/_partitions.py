"""Rows that are spread over the partitions of Dask arrays, and passes that return only sums.

An algorithm makes values with an entry per row by `per_part`, and reduces them by `over_parts`.
Given arrays in memory, both just call their function. Given `Partitioned` arguments, `per_part`
records the call, and `over_parts` has each partition repeat the recorded calls on its own blocks.
No state outlives a task and results merge in a fixed order, so neither scheduling nor the loss of
a worker changes a sum.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import add, getitem
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime._errors import InputError

RecordedCall = tuple[Callable[..., Any], tuple[Any, ...]]


class Partitioned:
    """A placeholder, on the client, for a value that each partition computes for itself."""

    parts: "Partitioned"

    @property
    def call(self) -> RecordedCall:
        """The call by which a partition computes it. By default it is the value of `parts`."""
        return _identity, (self.parts,)


class ArrayStats(NamedTuple):
    total: Any
    minimum: Any
    maximum: Any
    n_nonzero: Any

    @classmethod
    def of(cls, values: np.ndarray) -> "ArrayStats":
        return cls(values.sum(), values.min(), values.max(), np.count_nonzero(values))

    def merge(self, other: "ArrayStats") -> "ArrayStats":
        return ArrayStats(*_merge_two((add, np.minimum, np.maximum, add), self, other))


class Deferred(Partitioned, np.lib.mixins.NDArrayOperatorsMixin):
    """A recorded call. As an array with an entry per row, it has arithmetic and a few sums."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    @property
    def call(self) -> RecordedCall:
        return self._call

    @cached_property
    def stats(self) -> ArrayStats:
        return over_parts(ArrayStats.of, self, merge=ArrayStats.merge)

    def sum(self) -> Any:
        return self.stats.total

    def min(self) -> Any:
        return self.stats.minimum

    def max(self) -> Any:
        return self.stats.maximum

    def __len__(self) -> int:
        return len(_Program(self).arrays[0])

    def __getitem__(self, index: Any) -> "Deferred":
        """Each partition indexes its own part."""
        return Deferred(getitem, self, index)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return Deferred(ufunc, *inputs) if method == "__call__" and not options else NotImplemented

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("Partitioned rows are never gathered.")


class _Blocks(Partitioned):
    """Each partition's block of a Dask array that is cut by rows alone."""

    def __init__(self, array: Any) -> None:
        self.array = array


def per_part(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`: now, or if any argument is partitioned, when a pass needs it."""
    return Deferred(function, *arguments) if _any_partitioned(arguments) else function(*arguments)


def over_parts(function: Callable[..., Any], *arguments: Any, merge: Any = add) -> Any:
    """One pass: `function(*arguments)` of each partition, merged.

    `merge` joins two results. For results that are tuples, it may hold a function for each item.
    """
    if not _any_partitioned(arguments):
        return function(*arguments)
    return _Program(Deferred(function, *arguments)).run(merge, slice(None))


def check_parts(check: Callable[..., None], *arguments: Any) -> None:
    """One pass of a function that raises or returns nothing."""
    over_parts(check, *arguments, merge=lambda *_: None)


def in_first_part(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` of the first partition, for estimates that need only a sample."""
    if not _any_partitioned(arguments):
        return function(*arguments)
    return _Program(Deferred(function, *arguments)).run(None, slice(1))


def count_nonzero(values: Any) -> int:
    return int(values.stats.n_nonzero if isinstance(values, Deferred) else np.count_nonzero(values))


def _any_partitioned(arguments: Sequence[Any]) -> bool:
    return any(isinstance(argument, Partitioned) for argument in arguments)


def blocks_of(array: Any) -> Deferred:
    """The partitions of a Dask array that `_dask_arrays.align` has cut."""
    return Deferred(_identity, _Blocks(array))


def _identity(block: Any) -> Any:
    return block


class _Slot(NamedTuple):
    """Where a task finds a block, or the result of an earlier step."""

    is_block: bool
    position: int


class _Program:
    """The calls behind a value, each once and in order, and the Dask arrays that they read."""

    def __init__(self, value: Partitioned) -> None:
        self.arrays: list[Any] = []
        self.steps: list[RecordedCall] = []
        self._slots: dict[int, _Slot] = {}
        self._record(value)

    def _record(self, value: Any) -> Any:
        if not isinstance(value, Partitioned):
            return value
        if id(value) not in self._slots:
            if isinstance(value, _Blocks):
                self._slots[id(value)] = _Slot(True, len(self.arrays))
                self.arrays.append(value.array)
            else:
                function, arguments = value.call
                self.steps.append((function, tuple(map(self._record, arguments))))
                self._slots[id(value)] = _Slot(False, len(self.steps) - 1)
        return self._slots[id(value)]

    def run(self, merge: Any, parts: slice) -> Any:
        from starhull._runtime._dask_graph import map_and_join

        result = map_and_join(_MapReduce(self.steps, merge), self.arrays, parts)
        if isinstance(result, InputError):
            raise result
        return result


class _MapReduce:
    """The tasks of one pass. An InputError is returned, so the first partition's is reported."""

    def __init__(self, steps: list[RecordedCall], merge: Any) -> None:
        self.steps, self.merge = steps, merge

    def visit(self, start: int, *blocks: Any) -> Any:
        results: list[Any] = []

        def fetch(argument: Any) -> Any:
            if not isinstance(argument, _Slot):
                return argument
            return (blocks if argument.is_block else results)[argument.position]

        try:
            with np.errstate(all="ignore"):
                for function, arguments in self.steps:
                    results.append(function(*map(fetch, arguments)))
        except InputError as error:
            return type(error)(f"In the partition whose row 0 is row {start:,} of all: {error}")
        return results[-1]

    def join(self, *results: Any) -> Any:
        for result in results:
            if isinstance(result, InputError):
                return result
        with np.errstate(all="ignore"):
            return reduce(lambda a, b: _merge_two(self.merge, a, b), results)


def _merge_two(merge: Any, first: Any, second: Any) -> Any:
    if callable(merge):
        return merge(first, second)
    return tuple(join(a, b) for join, a, b in zip(merge, first, second, strict=True))
