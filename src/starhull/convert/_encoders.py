"""Converters for categorical encoders."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from starhull.convert._registry import Request, Unsupported, converts
from starhull.graph import LARGEST, FillBlanks, Lookup, OneHot, Part, PerColumn, chain

# Among objects, None is a category apart from NaN, and pandas' NA is always an unknown one.
_NONE_CODE = -LARGEST
_NA_CODE = LARGEST
_CODE_BLANKS = FillBlanks(np.array([np.nan]), np.array([_NONE_CODE]), np.array([_NA_CODE]))
GROUP_RARE_NAMES = "fit with the rare names merged into one"
_POOL_RARE_NAMES = "fit with min_frequency=2 and handle_unknown='infrequent_if_exist'"


def _codes(categories: Any, request: Request) -> np.ndarray:
    return request.codes([_NONE_CODE if value is None else value for value in categories])


def _sorted_codes(categories: Any, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted codes and their categories' indices, plus a last index for unknowns."""
    codes, indices = np.unique(_codes(categories, request), return_index=True)
    if len(codes) < len(categories):
        raise Unsupported("some of its categories are the same number in float64; make them text")
    return codes, np.r_[indices, len(categories)]


def _blank_codes(categories: np.ndarray) -> Part:
    """Tells the kinds of blank apart, if one of them is a category."""
    has_blank = categories.dtype == object and any(v is None or v != v for v in categories)
    return _CODE_BLANKS if has_blank else chain()


def category_lookup(categories: Any, values: np.ndarray, strict: bool, request: Request) -> Part:
    """`values` has a row for each category, and a last one for unknown categories."""
    codes, order = _sorted_codes(categories, request)
    return chain(_blank_codes(categories), Lookup(codes, strict, values[order]))


def _column_categories(encoder: Any, request: Request) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each column's categories, and a mask of the infrequent ones."""
    per_column = getattr(encoder, "infrequent_categories_", [None] * len(encoder.categories_))
    for categories, infrequent in zip(encoder.categories_, per_column, strict=True):
        codes = _codes(categories, request)
        infrequent_codes = _codes(() if infrequent is None else infrequent, request)
        is_infrequent_nan = np.isnan(codes) & np.isnan(infrequent_codes).any()
        yield categories, np.isin(codes, infrequent_codes) | is_infrequent_nan


def _refuse_single_names(
    encoder: Any, categories: np.ndarray, column: int, request: Request, remedy: str
) -> None:
    if isinstance(encoder.categories, str):  # A list is the user's own, and not from the rows.
        request.refuse_single_names(categories, column, remedy)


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
        blanks = _blank_codes(categories)
        if unknown >= 0:  # The infrequent names share the column of unknown ones, so need no entry.
            categories, columns = categories[~is_infrequent], columns[np.r_[~is_infrequent, True]]
        if not len(categories):  # A part needs a category, and a blank is nobody's name.
            categories, columns = np.array([np.nan]), columns.repeat(2)
        _refuse_single_names(encoder, categories, j, request, _POOL_RARE_NAMES)
        codes, order = _sorted_codes(categories, request)
        one_hot = OneHot(codes, encoder.handle_unknown == "error", columns[order])
        parts.append(chain(blanks, one_hot))
    return PerColumn(tuple(parts))


@converts("OrdinalEncoder")
def _ordinal(encoder: Any, request: Request) -> Part:
    strict = encoder.handle_unknown == "error"
    parts = []
    for j, (categories, is_infrequent) in enumerate(_column_categories(encoder, request)):
        _refuse_single_names(encoder, categories, j, request, GROUP_RARE_NAMES)
        # None is an ordinary category to this encoder; only NaN is missing.
        is_nan = np.array([value != value for value in categories])
        values = np.where(
            is_nan, encoder.encoded_missing_value, _ordinal_codes(~is_infrequent & ~is_nan)
        )
        values = np.r_[values, np.nan if strict else encoder.unknown_value]
        parts.append(category_lookup(categories, values[:, None], strict, request))
    return PerColumn(tuple(parts))


@converts("TargetEncoder")
def _target_encoder(encoder: Any, request: Request) -> Part:
    means = np.atleast_1d(encoder.target_mean_)
    parts = []
    for j, categories in enumerate(encoder.categories_):
        _refuse_single_names(encoder, categories, j, request, GROUP_RARE_NAMES)
        values = np.column_stack(encoder.encodings_[j * len(means) : (j + 1) * len(means)])
        parts.append(category_lookup(categories, np.vstack([values, means]), False, request))
    return PerColumn(tuple(parts))
