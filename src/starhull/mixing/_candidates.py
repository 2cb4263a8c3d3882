"""The candidates' predictions, wherever they lie in memory. Floats are never copied."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deferred, InputError, Partitioned, by_rows, is_dask, partition


class ArrayLayout(NamedTuple):
    """The strides, in bytes, from a candidate's address to each of its predictions."""

    zero: np.floating  # Its type tells kernels what they read.
    itemsize: int
    row_stride: int
    class_stride: int
    n_columns: int


@dataclass(frozen=True)
class Candidates:
    """M candidates' predictions for n rows, with 1 or k columns each.

    Kernels read through `addresses`, so one code path serves arrays in any order, memory maps,
    data frames and lists. `arrays` keeps that memory alive.
    """

    names: list[Hashable] | None
    n_rows: int
    n_columns: int
    addresses: np.ndarray
    layouts: list[ArrayLayout]
    layout_index: np.ndarray
    arrays: list[np.ndarray]

    def __len__(self) -> int:
        return len(self.layout_index)

    @property
    def labels(self) -> list[Any]:
        """The candidates' names or, without names, their indices."""
        return list(range(len(self)) if self.names is None else self.names)

    def label(self, index: int) -> Any:
        return int(index) if self.names is None else self.names[index]

    def by_layout(self, indices: np.ndarray) -> Iterator[tuple[np.ndarray, ArrayLayout]]:
        """The positions within `indices` that share each layout."""
        if len(self.layouts) == 1:
            yield np.arange(len(indices)), self.layouts[0]
            return
        kinds = self.layout_index[indices]
        for kind in np.unique(kinds):
            yield np.flatnonzero(kinds == kind), self.layouts[kind]


class PartitionedCandidates(Candidates, Partitioned):
    """The candidates' names and sizes. Only partitions have addresses.

    `rows` is a Dask array whose row chunks define the partitions.
    """

    def __init__(self, predictions: Any) -> None:
        names = list(predictions) if isinstance(predictions, Mapping) else None
        entries = _entries(predictions)
        self.rows = by_rows(next(filter(is_dask, entries)), "predictions")
        for label, entry in zip(names or range(len(entries)), entries, strict=True):
            if np.shape(entry)[1:] != self.rows.shape[1:]:
                raise InputError(
                    f"Candidate {label!r} has predictions of shape {np.shape(entry)}, and another "
                    f"of shape {self.rows.shape}. Every candidate needs the same shape."
                )
        read: Any = read_candidates if is_dask(predictions) else partial(_from_entries, names)
        like = read(*(np.zeros((1, *self.rows.shape[1:])) for _ in entries))
        n_rows, no_addresses = len(self.rows), np.arange(0)
        super().__init__(names, n_rows, like.n_columns, no_addresses, [], like.layout_index, [])
        blocks = (partition(entry, "A candidate", self.rows) for entry in entries)
        self.parts = Deferred(read, *blocks)


def holds_dask(predictions: Any) -> bool:
    return any(map(is_dask, _entries(predictions)))


def _entries(predictions: Any) -> list[Any]:
    if isinstance(predictions, Mapping):
        return list(predictions.values())
    return list(predictions) if isinstance(predictions, list | tuple) else [predictions]


def _from_entries(names: list[Hashable] | None, *entries: Any) -> Candidates:
    return _from_columns(list(entries), names)


def read_candidates(predictions: Any) -> Candidates:
    """Locate predictions given in any of the forms that `star` takes."""
    if isinstance(predictions, Mapping):
        return _from_columns(list(predictions.values()), list(predictions))
    if hasattr(predictions, "columns"):
        names = list(predictions.columns)
        if len(set(names)) < len(names):
            raise InputError("Two columns of the predictions share a name: rename one.")
        return _from_columns([predictions[name] for name in names], names)
    if isinstance(predictions, list | tuple):
        return _from_columns(list(predictions), None)
    matrix = _as_floats(predictions, "The predictions")
    if matrix.ndim not in (2, 3) or matrix.size == 0:
        raise InputError(
            "The predictions must have shape (rows, candidates) or (rows, candidates, classes), "
            f"and not be empty; got {matrix.shape}."
        )
    addresses = matrix.ctypes.data + matrix.strides[1] * np.arange(matrix.shape[1], dtype=np.int64)
    layout = _layout(matrix[:, 0])
    kinds = np.zeros(len(addresses), dtype=np.intp)
    return Candidates(None, len(matrix), layout.n_columns, addresses, [layout], kinds, [matrix])


def _from_columns(entries: list[Any], names: list[Hashable] | None) -> Candidates:
    if not entries:
        raise InputError("There are no candidates: give the predictions of at least one.")
    labels = range(len(entries)) if names is None else names
    columns = [
        _as_floats(entry, f"The predictions of candidate {label!r}")
        for label, entry in zip(labels, entries, strict=True)
    ]
    for label, column in zip(labels, columns, strict=True):
        if column.shape != columns[0].shape or column.ndim not in (1, 2) or column.size == 0:
            raise InputError(
                f"Candidate {label!r} has predictions of shape {column.shape}. Every candidate "
                "needs the same shape, (rows,) or (rows, classes), with at least one row."
            )
    numbers: dict[ArrayLayout, int] = {}
    kinds = np.array([numbers.setdefault(_layout(column), len(numbers)) for column in columns])
    addresses = np.array([column.ctypes.data for column in columns], dtype=np.int64)
    n_rows, layouts = len(columns[0]), list(numbers)
    return Candidates(names, n_rows, layouts[0].n_columns, addresses, layouts, kinds, columns)


def _layout(column: np.ndarray) -> ArrayLayout:
    table = column[:, None] if column.ndim == 1 else column
    class_stride = table.strides[1] if table.shape[1] > 1 else 0
    zero = column.dtype.type(0)
    return ArrayLayout(zero, column.itemsize, column.strides[0], class_stride, table.shape[1])


def _as_floats(values: Any, subject: str) -> np.ndarray:
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(values)
        if array.dtype in (np.float64, np.float32):
            return array
        return array.astype(np.float64, casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject} must be an array of real numbers: {error}") from None
