"""Converters for categorical encoders."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from starhull.convert._registry import Request, converts
from starhull.graph import Lookup, OneHot, Part, PerColumn


def _sorted_codes(categories: Any, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted codes and their categories' indices, plus a last index for unknowns."""
    codes, indices = np.unique(request.codes(categories), return_index=True)
    return codes, np.r_[indices, len(categories)]


def _column_categories(encoder: Any, request: Request) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each column's categories, and a mask of the infrequent ones."""
    per_column = getattr(encoder, "infrequent_categories_", [None] * len(encoder.categories_))
    for categories, infrequent in zip(encoder.categories_, per_column, strict=True):
        codes = request.codes(categories)
        infrequent_codes = request.codes(() if infrequent is None else infrequent)
        is_infrequent_nan = np.isnan(codes) & np.isnan(infrequent_codes).any()
        yield categories, np.isin(codes, infrequent_codes) | is_infrequent_nan


def _ordinal_codes(is_frequent: np.ndarray) -> np.ndarray:
    """Number the frequent categories from 0. All the others share the next number."""
    return np.where(is_frequent, np.cumsum(is_frequent) - 1, is_frequent.sum())


@converts("OneHotEncoder")
def _one_hot(encoder: Any, request: Request) -> Part:
    groups_unknown = encoder.handle_unknown in ("infrequent_if_exist", "warn")
    parts = []
    for j, (categories, is_infrequent) in enumerate(_column_categories(encoder, request)):
        unknown = (~is_infrequent).sum() if groups_unknown and is_infrequent.any() else -1
        columns = np.r_[_ordinal_codes(~is_infrequent), unknown]
        if encoder.drop_idx_ is not None and encoder.drop_idx_[j] is not None:
            dropped = columns[encoder.drop_idx_[j]]
            columns = np.where(columns == dropped, -1, columns - (columns > dropped))
        codes, order = _sorted_codes(categories, request)
        parts.append(OneHot(codes, encoder.handle_unknown == "error", columns[order]))
    return PerColumn(tuple(parts))


@converts("OrdinalEncoder")
def _ordinal(encoder: Any, request: Request) -> Part:
    strict = encoder.handle_unknown == "error"
    parts = []
    for categories, is_infrequent in _column_categories(encoder, request):
        # None is an ordinary category to this encoder; only NaN is missing.
        is_nan = np.array([value != value for value in categories])
        values = np.where(
            is_nan, encoder.encoded_missing_value, _ordinal_codes(~is_infrequent & ~is_nan)
        )
        values = np.r_[values, np.nan if strict else encoder.unknown_value]
        codes, order = _sorted_codes(categories, request)
        parts.append(Lookup(codes, strict, values[order, None]))
    return PerColumn(tuple(parts))


@converts("TargetEncoder")
def _target_encoder(encoder: Any, request: Request) -> Part:
    means = np.atleast_1d(encoder.target_mean_)
    parts = []
    for j, categories in enumerate(encoder.categories_):
        values = np.column_stack(encoder.encodings_[j * len(means) : (j + 1) * len(means)])
        codes, order = _sorted_codes(categories, request)
        parts.append(Lookup(codes, False, np.vstack([values, means])[order]))
    return PerColumn(tuple(parts))
