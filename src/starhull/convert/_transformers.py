"""Converters for imputers, scalers and feature maps."""

from math import factorial
from typing import Any

import numpy as np

from starhull.convert._registry import HoldsRows, Request, Unsupported, converts
from starhull.graph import (
    Affine,
    Clip,
    Concatenate,
    FillBlanks,
    Function,
    Impute,
    Part,
    PerColumn,
    RadialBasis,
    Rank,
    Rescale,
    Select,
    Spline,
    Standardize,
    chain,
)

_FUNCTIONS = (np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.square)
# With normal output, QuantileTransformer keeps ranks this far from 0 and 1.
_RANK_MARGIN = 1e-7


def function_link(function: Any) -> Part:
    if function is None:
        return chain()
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
    others = chain() if marked.all() else FillBlanks(*np.where(marked, np.nan, np.zeros(width)))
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
    clip = Clip(-ones, ones) if getattr(scaler, "clip", False) else chain()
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
    return chain(part, Clip(*bounds) if scaler.clip else chain(), rounding)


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
