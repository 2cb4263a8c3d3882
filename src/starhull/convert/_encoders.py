"""Encoders of categories."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from starhull.convert._registry import Request, exports
from starhull.graph import Lookup, OneHot, Part, PerColumn


def _slots(categories: Any, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """The ascending codes, and for each the index of its category, then that of "any other"."""
    codes, indices = np.unique(request.codes(categories), return_index=True)
    return codes, np.r_[indices, len(categories)]


def _groups(encoder: Any, request: Request) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each column: its categories, and which of them are rare."""
    rare = getattr(encoder, "infrequent_categories_", [None] * len(encoder.categories_))
    for categories, infrequent in zip(encoder.categories_, rare, strict=True):
        codes = request.codes(categories)
        rare_codes = request.codes(() if infrequent is None else infrequent)
        yield categories, np.isin(codes, rare_codes) | np.isnan(codes) & np.isnan(rare_codes).any()


def _number(is_common: np.ndarray) -> np.ndarray:
    """Counts the common categories from 0; the others share the next number."""
    return np.where(is_common, np.cumsum(is_common) - 1, is_common.sum())


@exports("OneHotEncoder")
def _one_hot(encoder: Any, request: Request) -> Part:
    parts = []
    for j, (categories, is_rare) in enumerate(_groups(encoder, request)):
        joins_rare = is_rare.any() and encoder.handle_unknown in ("infrequent_if_exist", "warn")
        columns = np.r_[_number(~is_rare), (~is_rare).sum() if joins_rare else -1]
        if encoder.drop_idx_ is not None and encoder.drop_idx_[j] is not None:
            dropped = columns[encoder.drop_idx_[j]]
            columns = np.where(columns == dropped, -1, columns - (columns > dropped))
        codes, slots = _slots(categories, request)
        parts.append(OneHot(codes, encoder.handle_unknown == "error", columns[slots]))
    return PerColumn(tuple(parts))


@exports("OrdinalEncoder")
def _ordinal(encoder: Any, request: Request) -> Part:
    strict = encoder.handle_unknown == "error"
    parts = []
    for categories, is_rare in _groups(encoder, request):
        # None is an ordinary category to this encoder; only NaN is missing.
        is_nan = np.array([value != value for value in categories])
        values = np.where(is_nan, encoder.encoded_missing_value, _number(~is_rare & ~is_nan))
        values = np.r_[values, np.nan if strict else encoder.unknown_value]
        codes, slots = _slots(categories, request)
        parts.append(Lookup(codes, strict, values[slots, None]))
    return PerColumn(tuple(parts))


@exports("TargetEncoder")
def _target(encoder: Any, request: Request) -> Part:
    means = np.atleast_1d(encoder.target_mean_)
    parts = []
    for j, categories in enumerate(encoder.categories_):
        values = np.column_stack(encoder.encodings_[j * len(means) : (j + 1) * len(means)])
        codes, slots = _slots(categories, request)
        parts.append(Lookup(codes, False, np.vstack([values, means])[slots]))
    return PerColumn(tuple(parts))
