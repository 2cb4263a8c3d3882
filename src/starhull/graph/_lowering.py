"""From a graph of parts to a program of primitives, with a rule for each kind of part."""

from dataclasses import replace
from functools import partial, reduce, singledispatch

import numpy as np

from starhull.graph import _piecewise
from starhull.graph._builder import Builder
from starhull.graph._combinators import (
    ByPrecision,
    Chain,
    Concatenate,
    Mix,
    PerColumn,
    Product,
    Select,
    WithOffset,
)
from starhull.graph._encodings import DatePart, Lookup, OneHot, Rank, Spline
from starhull.graph._numeric import (
    Affine,
    Clip,
    FillBlanks,
    Function,
    Impute,
    Laplacian,
    RadialBasis,
    Rescale,
    Standardize,
    Within,
)
from starhull.graph._part import Part
from starhull.graph._program import Program

Slots = np.ndarray


def lower(part: Part, width: int) -> Program:
    """The same function, up to rounding, of rows of `width` float64 columns with NaN for blanks.

    Where the part would refuse a row, the program gives NaN.
    """
    builder = Builder(width)
    return builder.finish(_lower(part, builder.inputs, builder))


@singledispatch
def _lower(part: Part, x: Slots, to: Builder) -> Slots:
    """A part with no rule is a primitive."""
    return to.apply(part, x)


@_lower.register
def _chain(part: Chain, x: Slots, to: Builder) -> Slots:
    return reduce(lambda slots, step: _lower(step, slots, to), part.steps, x)


@_lower.register
def _select(part: Select, x: Slots, to: Builder) -> Slots:
    return x[part.columns]


@_lower.register
def _concatenate(part: Concatenate, x: Slots, to: Builder) -> Slots:
    return np.concatenate([x[:0], *(_lower(each, x, to) for each in part.parts)])


@_lower.register
def _per_column(part: PerColumn, x: Slots, to: Builder) -> Slots:
    return np.concatenate([_lower(each, x[j : j + 1], to) for j, each in enumerate(part.parts)])


@_lower.register
def _by_precision(part: ByPrecision, x: Slots, to: Builder) -> Slots:
    return _lower(part.float64, x, to)


@_lower.register
def _with_offset(part: WithOffset, x: Slots, to: Builder) -> Slots:
    return _lower(part.part, np.append(x, to.constant(np.zeros(1))), to)


@_lower.register
def _product(part: Product, x: Slots, to: Builder) -> Slots:
    return reduce(partial(to.pairwise, "multiply"), (_lower(each, x, to) for each in part.parts))


@_lower.register
def _mix(part: Mix, x: Slots, to: Builder) -> Slots:
    members = zip(part.members, part.weights, strict=True)
    terms = (to.with_constants("multiply", _lower(each, x, to), w) for each, w in members)
    return reduce(partial(to.pairwise, "add"), terms)


@_lower.register
def _impute(part: Impute, x: Slots, to: Builder) -> Slots:
    return to.with_constants("fill", x, part.fill)


@_lower.register
def _fill_blanks(part: FillBlanks, x: Slots, to: Builder) -> Slots:
    return to.with_constants("fill", x, part.nan)


@_lower.register
def _standardize(part: Standardize, x: Slots, to: Builder) -> Slots:
    return to.with_constants("divide", to.with_constants("add", x, -part.center), part.scale)


@_lower.register
def _rescale(part: Rescale, x: Slots, to: Builder) -> Slots:
    return to.with_constants("add", to.with_constants("multiply", x, part.scale), part.offset)


@_lower.register
def _clip(part: Clip, x: Slots, to: Builder) -> Slots:
    return to.with_constants("minimum", to.with_constants("maximum", x, part.low), part.high)


@_lower.register
def _within(part: Within, x: Slots, to: Builder) -> Slots:
    return to.with_constants("at_most", to.with_constants("at_least", x, part.low), part.high)


@_lower.register
def _affine(part: Affine, x: Slots, to: Builder) -> Slots:
    return to.affine(x, part.weights, part.bias)


def _squared_distances(centers: np.ndarray, plus: float, x: Slots, to: Builder) -> Slots:
    norm = to.apply(Affine(np.ones((len(x), 1)), np.zeros(1)), to.unary("square", x))
    weights = np.vstack([-2 * centers.T, np.ones(len(centers))])
    return to.apply(Affine(weights, (centers**2).sum(axis=1) + plus), np.append(x, norm))


@_lower.register
def _radial_basis(part: RadialBasis, x: Slots, to: Builder) -> Slots:
    squares = to.with_constants("maximum", _squared_distances(part.centers, 0.0, x, to), 0.0)
    return to.unary("exp", to.with_constants("multiply", squares, -part.gamma))


@_lower.register
def _laplacian(part: Laplacian, x: Slots, to: Builder) -> Slots:
    squares = to.unary("abs", _squared_distances(part.centers, part.ROUNDING, x, to))
    inverse = to.unary("reciprocal", to.with_constants("add", to.unary("sqrt", squares), 4.0))
    return to.with_constants("multiply", to.unary("square", to.unary("square", inverse)), 4.0**4)


@_lower.register
def _function(part: Function, x: Slots, to: Builder) -> Slots:
    match part.function:
        case "softmax":
            return to.apply(part, x)
        case "normalize":
            total = to.apply(Affine(np.ones((len(x), 1)), np.zeros(1)), x)
            return to.pairwise("divide", x, total.repeat(len(x)))
        case "row_minimum":
            least = x
            while (half := (len(least) + 1) // 2) < len(least):  # ONNX pays for each step.
                least = to.pairwise("minimum", least[:half], least[-half:])
            return least.repeat(len(x))
        case "normal_cdf":
            return np.concatenate([to.apply(_piecewise.normal_cdf(), one) for one in x[:, None]])
        case "normal_quantile":
            return np.concatenate([_normal_quantile(one, to) for one in x[:, None]])
    return to.unary(part.function, x)


def _normal_quantile(p: Slots, to: Builder) -> Slots:
    complement = _lower(Rescale(-np.ones(1), np.ones(1)), p, to)
    tail = to.with_constants("at_least", to.pairwise("minimum", p, complement), 5e-324)
    root = to.unary("sqrt", to.with_constants("multiply", to.unary("log", tail), -2.0))
    sign = Spline(np.array([0.5]), np.array([[[1.0], [-1.0]]]), np.array([np.nan]), 0.0)
    quantile = to.apply(_piecewise.normal_tail_quantile(), root)
    return to.pairwise("multiply", quantile, to.apply(sign, p))


def _by_category(part: Lookup | OneHot, values: np.ndarray, x: Slots, to: Builder) -> Slots:
    if part.strict:
        refusals = np.append(np.zeros(len(part.categories)), np.nan)[:, None]
        to.checks.append(to.apply(_piecewise.by_category(part.categories, refusals), x))
    return to.apply(_piecewise.by_category(part.categories, values), x) if values.size else x[:0]


@_lower.register
def _lookup(part: Lookup, x: Slots, to: Builder) -> Slots:
    return _by_category(part, part.values, x, to)


@_lower.register
def _one_hot(part: OneHot, x: Slots, to: Builder) -> Slots:
    is_hot = part.columns[:, None] == np.arange(part.output_width(1))
    return _by_category(part, is_hot.astype(np.float64), x, to)


def _remainder(x: Slots, divisor: float, to: Builder) -> Slots:
    quotient = to.unary("floor", to.with_constants("divide", x, divisor))
    return to.pairwise("add", x, to.with_constants("multiply", quotient, -divisor))


@_lower.register
def _spline(part: Spline, x: Slots, to: Builder) -> Slots:
    if part.period > 0:
        shifted = to.with_constants("add", x, -part.breaks[0])
        x = to.with_constants("add", _remainder(shifted, part.period, to), part.breaks[0])
    return to.apply(replace(part, period=0.0) if part.period else part, x)


@_lower.register
def _rank(part: Rank, x: Slots, to: Builder) -> Slots:
    return to.apply(_piecewise.rank_as_spline(part), x)


@_lower.register
def _date_part(part: DatePart, x: Slots, to: Builder) -> Slots:
    seconds = to.unary("round", to.with_constants("multiply", x, 86400))
    if part.name == "time of day":
        return to.with_constants("divide", _remainder(seconds, 86400, to), 3600)
    days = to.unary("floor", to.with_constants("divide", seconds, 86400))
    if part.name == "weekday":
        return _remainder(to.with_constants("add", days, 3), 7, to)
    return np.concatenate([_lower(_piecewise.day_of_year(), one, to) for one in days[:, None]])
