"""Cutting a user's Dask arrays, and what goes with them, into the same partitions of rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from starhull._runtime._errors import InputError
from starhull._runtime._partitions import blocks_of


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.")


def by_rows(array: Any, name: str) -> Any:
    """The Dask array in blocks of whole rows, of known heights, none of them empty."""
    if not hasattr(type(array), "chunks"):
        raise InputError(
            f"{name} is a Dask collection but not an array: call .to_dask_array(lengths=True)."
        )
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} has shape {array.shape}: give at least one row and column.")
    return _cut(array, tuple(height for height in array.chunks[0] if height))


def align(values: Any, name: str, rows: Any) -> Any:
    """`values` as a Dask array with the partitions of `rows`, which `by_rows` has cut."""
    import dask.array

    array = by_rows(values, name) if is_dask(values) else np.asarray(values)
    if array.shape[:1] != rows.shape[:1]:
        raise InputError(f"{name} has shape {array.shape}: give it all {len(rows)} rows.")
    if is_dask(array):
        return _cut(array, rows.chunks[0])
    return dask.array.from_array(array, (rows.chunks[0], *array.shape[1:]), name=False)


def partition(values: Any, name: str, rows: Any) -> Any:
    """`values` in the partitions of `rows`, for many passes. What is in memory is sent once."""
    array = align(values, name, rows)
    # Unlike scattered data, a persisted graph can be rebuilt when a worker dies.
    return blocks_of(array if is_dask(values) else array.persist())


def partition_column(values: Any, name: str, rows: Any) -> Any:
    """`partition` for one value per row. None stays None, and a single number is repeated."""
    if values is None:
        return None
    return partition(as_column(values, name, rows), name, rows)


def as_column(values: Any, name: str, rows: Any) -> Any:
    """`values` as a flat array, in memory or not, with an entry for each of `rows`."""
    import dask.array

    array = by_rows(values, name) if is_dask(values) else np.asarray(values)
    if array.ndim == 0:
        return dask.array.full(len(rows), array[()], chunks=rows.chunks[:1])
    if array.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(
            f"{name} has shape {array.shape}: give one value for each of {len(rows)} rows."
        )
    return array if array.ndim == 1 else array[:, 0]


def map_rows(function: Callable[..., np.ndarray], *arrays: Any) -> Any:
    """A lazy `function(*blocks)` of aligned arrays. A row of zeros gives its shape and type."""
    import dask.array

    example = function(*(np.zeros((1, *array.shape[1:])) for array in arrays))
    # All axes but the rows are one block, so their names need not match between the arrays.
    axes = [("rows", *(f"in{k}.{j}" for j in range(1, a.ndim))) for k, a in enumerate(arrays)]
    new_axes = {f"out{axis}": size for axis, size in enumerate(example.shape[1:])}
    return dask.array.blockwise(
        partial(_on_single_blocks, function),
        ("rows", *new_axes),
        *(item for pair in zip(arrays, axes, strict=True) for item in pair),
        new_axes=new_axes,
        meta=example[:0],
    )


def _cut(array: Any, heights: tuple[int, ...]) -> Any:
    return array.rechunk((heights, *array.shape[1:]))


def _on_single_blocks(function: Callable[..., np.ndarray], *blocks: Any) -> np.ndarray:
    """Dask puts a matrix's one block in a list. Its older releases cannot join sparse ones."""
    return function(*(block[0] if isinstance(block, list) else block for block in blocks))
