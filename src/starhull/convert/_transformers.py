"""Converters for imputers, scalers, feature maps and categorical encoders."""

from collections.abc import Iterator
from math import factorial
from typing import Any

import numpy as np

from starhull.convert._registry import HoldsRows, Request, Unsupported, converts
from starhull.graph import (
    LARGEST,
    Affine,
    Clip,
    Concatenate,
    FillBlanks,
    Function,
    Impute,
    Lookup,
    OneHot,
    Part,
    PerColumn,
    RadialBasis,
    Rank,
    Rescale,
    Select,
    Spline,
    Standardize,
    chain,
    identity,
)

_FUNCTIONS = (np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.square)
# With normal output, QuantileTransformer keeps ranks this far from 0 and 1.
_RANK_MARGIN = 1e-7
# Among objects, None is a category apart from NaN, and pandas' NA is always an unknown one.
_NONE_CODE = -LARGEST
_NA_CODE = LARGEST
_CODE_BLANKS = FillBlanks(np.array([np.nan]), np.array([_NONE_CODE]), np.array([_NA_CODE]))
GROUP_RARE_NAMES = "fit with the rare names merged into one"
_POOL_RARE_NAMES = "fit with min_frequency=2 and handle_unknown='infrequent_if_exist'"


def function_link(function: Any) -> Part:
    if function is None:
        return identity()
    if function not in _FUNCTIONS:
        names = ", ".join(known.__name__ for known in _FUNCTIONS)
        raise Unsupported(f"a file holds no code, and the only functions are NumPy's {names}")
    return Function(function.__name__)


@converts("FunctionTransformer")
def _function(transformer: Any, request: Request) -> Part:
    link = function_link(transformer.func)
    return link if transformer.func is None else chain(link, request.rounding(transformer))


@converts("SimpleImputer")
def _imputer(imputer: Any, request: Request) -> Part:
    fill, dtype = request.codes(imputer.statistics_), request.output_dtype(imputer)
    if request.names and imputer.strategy == "constant":
        request.names.constants.update(imputer.statistics_)
    # The imputer rounds to the type that it was fitted on, which only a private attribute keeps.
    if np.float32 in (dtype, getattr(imputer, "_fill_dtype", dtype)):
        fill = fill.astype(np.float32)
    marked = _marked_blanks(imputer, dtype == imputer.statistics_.dtype == object)
    impute = Impute(fill) if marked.all() else FillBlanks(*np.where(marked, fill, np.nan))
    filled = chain(impute, Select(np.flatnonzero(~np.isnan(fill))))
    if not imputer.add_indicator or not len(imputer.indicator_.features_):
        return filled
    return Concatenate((filled, _indicate(imputer.indicator_, marked, request.width)))


@converts("MissingIndicator")
def _indicator(indicator: Any, request: Request) -> Part:
    takes_objects = not hasattr(request.example, "tocsr") and (
        np.asarray(request.example).dtype == object
    )
    return _indicate(indicator, _marked_blanks(indicator, takes_objects), request.width)


def _indicate(indicator: Any, marked: np.ndarray, width: int) -> Part:
    others = identity() if marked.all() else FillBlanks(*np.where(marked, np.nan, np.zeros(width)))
    return chain(others, Function("is_missing"), Select(indicator.features_))


def _marked_blanks(imputer: Any, takes_objects: bool) -> np.ndarray:
    """A column that says which of NaN, None and pandas' NA count as missing."""
    marker = str(imputer.missing_values)
    if marker not in ("nan", "None", "<NA>"):
        raise Unsupported(f"missing values must be NaN or None, not {imputer.missing_values!r}")
    if marker == "<NA>" or not takes_objects:
        return np.ones((3, 1), dtype=bool)
    return np.array([[marker == "nan"], [marker == "None"], [False]])


@converts("MaxAbsScaler", "RobustScaler", "StandardScaler")
def _standardize(scaler: Any, request: Request) -> Part:
    exact, rounding = _standardizer(scaler), request.rounding(scaler)
    center, scale = exact.center, exact.scale
    zeros, ones = np.zeros(request.width), np.ones(request.width)
    if hasattr(request.example, "tocsr"):
        # Sparse rows are multiplied by the reciprocal, which rounds differently.
        part: Part = Rescale(ones if scaler.scale_ is None else 1 / scaler.scale_, zeros)
    elif isinstance(rounding, Function):
        if type(scaler).__name__ == "StandardScaler":
            center, scale = rounding(center), rounding(scale)
        part = chain(Standardize(center, ones), rounding, Standardize(zeros, scale))
    else:
        part = exact
    clip = Clip(-ones, ones) if getattr(scaler, "clip", False) else identity()
    return chain(rounding, part, rounding, clip)


def _standardizer(scaler: Any) -> Standardize:
    center = (
        scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    )
    return Standardize(
        np.zeros(scaler.n_features_in_) if center is None else center,
        np.ones(scaler.n_features_in_) if scaler.scale_ is None else scaler.scale_,
    )


@converts("MinMaxScaler")
def _min_max(scaler: Any, request: Request) -> Part:
    part: Part = Rescale(scaler.scale_, scaler.min_)
    if isinstance(rounding := request.rounding(scaler), Function):
        zeros, ones = np.zeros(request.width), np.ones(request.width)
        part = chain(rounding, Rescale(scaler.scale_, zeros), rounding, Rescale(ones, scaler.min_))
    bounds = (np.full(request.width, bound) for bound in scaler.feature_range)
    return chain(part, Clip(*bounds) if scaler.clip else identity(), rounding)


def undo_scaling(scaler: Any) -> Part:
    """Convert a scaler's `inverse_transform`."""
    kind = type(scaler).__name__
    if kind == "MinMaxScaler":
        return Standardize(scaler.min_, scaler.scale_)
    if kind not in ("MaxAbsScaler", "RobustScaler", "StandardScaler"):
        raise Unsupported(f"the target's transformer must be a scaler, not a {kind}")
    forward = _standardizer(scaler)
    return Rescale(forward.scale, forward.center)


@converts("QuantileTransformer")
def _quantiles(transformer: Any, request: Request) -> Part:
    is_normal = transformer.output_distribution == "normal"
    margin = _RANK_MARGIN if is_normal else 0.0
    levels = transformer.references_
    ranks = PerColumn(tuple(Rank(column, levels, margin) for column in transformer.quantiles_.T))
    rounding = request.rounding(transformer)
    if not is_normal:
        return chain(ranks, rounding)
    edge = np.full(request.width, _RANK_MARGIN - np.spacing(1))
    return chain(ranks, rounding, Clip(edge, 1 - edge), Function("normal_quantile"), rounding)


@converts("SplineTransformer")
def _splines(transformer: Any, request: Request) -> Part:
    splines = PerColumn(tuple(_spline(transformer, basis) for basis in transformer.bsplines_))
    return chain(splines, request.rounding(transformer))


def _spline(transformer: Any, basis: Any) -> Spline:
    """Write each polynomial piece as its Taylor series at the left knot, which is exact."""
    degree, extrapolation = basis.k, transformer.extrapolation
    knots = np.unique(basis.t[degree : len(basis.t) - degree])
    # The last knot gets its own piece, because the basis jumps there if knots repeat.
    origins = np.r_[knots[0], knots, knots[-1]].astype(np.float64)
    if extrapolation == "continue":
        # If the first knot repeats, SciPy continues the empty interval, not the one after it.
        origins[0] = np.nextafter(knots[0], -np.inf)
    # Left to fold the knots into its period, SciPy may round one into the piece before it.
    extends = bool(basis.extrapolate)
    derivatives = [basis(origins, nu=k, extrapolate=extends) for k in range(degree + 1)]
    series = np.array([values / factorial(k) for k, values in enumerate(derivatives)])
    if extrapolation == "error":
        series[:, [0, -1]] = np.nan
    elif extrapolation == "continue":
        # The basis is 0 on an empty interval, where SciPy 1.13 gives other derivatives.
        series[:, ~series[0].any(axis=1)] = 0
    elif extrapolation in ("constant", "linear"):
        series[1 if extrapolation == "constant" else 2 :, [0, -1]] = 0
        n_extended = degree + (extrapolation == "linear" and degree <= 1)
        series[:, 0, n_extended:] = 0
        series[:, -1, :-n_extended] = 0
    series = series if transformer.include_bias else series[:, :, :-1]
    return Spline(
        breaks=np.r_[knots, np.nextafter(knots[-1], np.inf)],
        coefficients=series,
        missing=np.full(series.shape[2], 0.0 if transformer.handle_missing == "zeros" else np.nan),
        period=float(knots[-1] - knots[0]) if extrapolation == "periodic" else 0.0,
    )


@converts("Nystroem")
def _nystroem(features: Any, request: Request) -> Part:
    if features.kernel != "rbf":
        raise Unsupported(f"the kernel must be 'rbf', not {features.kernel!r}")
    if not request.keep_rows:
        raise HoldsRows("its components are training rows. Replace that part")
    gamma = features.gamma
    if gamma is None:
        gamma = (features.kernel_params or {}).get("gamma", 1 / request.width)
    centers = features.components_
    centers = centers.toarray() if hasattr(centers, "toarray") else centers
    whiten = Affine(features.normalization_.T, np.zeros(len(centers)))
    return chain(RadialBasis(centers, float(gamma)), whiten)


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
    return _CODE_BLANKS if has_blank else identity()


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
