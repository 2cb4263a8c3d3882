"""Lets a stored model follow the precision of its input, as scikit-learn's transformers do."""

from typing import Any

import narwhals as nw
import numpy as np

from starhull.convert._registry import Request, convert, walk_estimators
from starhull.graph import ByPrecision, Part, Trees, chain, encode_graph, parts_of
from starhull.model import as_table, float32_columns


def convert_for_both_precisions(estimator: Any, request: Request) -> Part:
    """As `convert`, with the steps that differ when the example has the other precision.

    Only trees after a transformer need them: a rounding error can move a row to another leaf.
    """
    part = convert(estimator, request)
    in_pipeline = any(hasattr(nested, "steps") for _, nested in walk_estimators(estimator))
    if not in_pipeline or not any(isinstance(inner, Trees) for inner in parts_of(part)):
        return part
    table = as_table(request.example)
    is_float32 = bool(columns := float32_columns(table))
    if not (columns := columns or _float_columns(table)):
        return part
    try:
        example = _cast(table, columns, not is_float32)
        # What the file would give away has been checked already.
        other = convert(estimator, request._replace(example=example, keep_rows=True, names=None))
    except ValueError:  # To a strict encoder, a rounded category is an unknown one.
        return part
    forms = (part, other) if is_float32 else (other, part)
    single, double = (list(chain(form).steps) for form in forms)
    shared: list[Part] = []
    while single and double and _are_equal(single[-1], double[-1]):
        shared.insert(0, single.pop())
        double.pop()
    if not single and not double:
        return part
    return chain(ByPrecision(np.array(columns), chain(*single), chain(*double)), *shared)


def _float_columns(table: Any) -> list[int]:
    if hasattr(table, "columns"):
        return [j for j, dtype in enumerate(table.schema.dtypes()) if dtype.is_float()]
    return list(range(table.shape[1])) if table.dtype.kind in "iuf" else []


def _cast(table: Any, columns: list[int], to_float32: bool) -> Any:
    if not hasattr(table, "columns"):
        return table.astype(np.float32 if to_float32 else np.float64)
    dtype = nw.Float32 if to_float32 else nw.Float64
    return table.with_columns(*(table[:, j].cast(dtype) for j in columns)).to_native()


def _are_equal(first: Part, second: Part) -> bool:
    arrays: dict[str, np.ndarray] = {}
    others: dict[str, np.ndarray] = {}
    return encode_graph(first, arrays) == encode_graph(second, others) and all(
        np.array_equal(arrays[name], others[name], equal_nan=True) for name in arrays
    )
