"""Lets a stored model follow the precision of its input, as scikit-learn's transformers do."""

import json
from typing import Any

import narwhals as nw
import numpy as np

from starhull.convert._registry import Request, convert, walk_estimators
from starhull.graph import ByPrecision, Part, chain, encode_graph
from starhull.model import as_table, float32_columns


def for_both_precisions(estimator: Any, request: Request, part: Part) -> Part:
    """Add to `part` the steps that differ when the example has the other precision.

    Only trees after a transformer need them: a rounding error can move a row to another leaf.
    """
    in_pipeline = any(hasattr(nested, "steps") for _, nested in walk_estimators(estimator))
    if not in_pipeline or '"part": "trees"' not in json.dumps(encode_graph(part, {})):
        return part
    table = as_table(request.example)
    is_float32 = bool(columns := float32_columns(table))
    if not (columns := columns or _float_columns(table)):
        return part
    try:
        other = convert(estimator, request._replace(example=_cast(table, columns, not is_float32)))
    except ValueError:  # To a strict encoder, a rounded category is an unknown one.
        return part
    single, double = (
        list(chain(p).steps) for p in ((part, other) if is_float32 else (other, part))
    )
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
    own: dict[str, np.ndarray] = {}
    theirs: dict[str, np.ndarray] = {}
    return encode_graph(first, own) == encode_graph(second, theirs) and all(
        np.array_equal(own[name], theirs[name], equal_nan=True) for name in own
    )
