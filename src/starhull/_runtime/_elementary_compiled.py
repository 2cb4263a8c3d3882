"""`_elementary` inside kernels, as branch-free arithmetic that LLVM can vectorise.

The C library's exp and log are calls, and a call keeps a loop scalar. These are written as
intrinsics so that a kernel's `reorder` flag cannot regroup their range reductions.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload
from numpy.polynomial import Chebyshev, Polynomial

from starhull._runtime import _elementary

_DOUBLE = ir.DoubleType()
_INT = ir.IntType(64)
# ln 2 in two parts; the first ends in zero bits, so its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest integer in the low bits.
_ROUNDER_BITS = 0x4338 << 48
_ONE_BITS = 0x3FF << 52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_MAX_S = (math.sqrt(2) - 1) / (math.sqrt(2) + 1)  # The largest s of `build_log_reduction`.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "forceinline": True}


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme, lowest power first: its short dependency chains keep the pipeline full."""
    terms = [x.type(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms = [_multiply_add(builder, high, x, low) for low, high in pairs] + odd_one
        x = builder.fmul(x, x)
    return terms[0]


def _replace(builder: Any, result: Any, x: Any, comparison: str, limit: float, by: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, x, x.type(limit)), by, result)


def _build_exp(builder: Any, x: Any) -> Any:
    """2^k e^r with |r| <= ln(2) / 2. Results under 1e-307 become 0, and over 8e307 infinite."""
    rounded = _multiply_add(builder, x, _DOUBLE(1 / math.log(2)), _DOUBLE(_ROUNDER))
    k = builder.fsub(rounded, _DOUBLE(_ROUNDER))
    r = _multiply_add(builder, k, _DOUBLE(-_LN2_HIGH), x)
    r = _multiply_add(builder, k, _DOUBLE(-_LN2_LOW), r)
    tail = _polynomial(builder, r, [1 / math.factorial(power) for power in range(1, 14)])
    series = _multiply_add(builder, tail, r, _DOUBLE(1.0))
    scale = builder.add(builder.shl(builder.bitcast(rounded, _INT), _INT(52)), _INT(_ONE_BITS))
    result = builder.fmul(series, builder.bitcast(scale, _DOUBLE))
    result = _replace(builder, result, x, "<", -707.0, _DOUBLE(0.0))
    return _replace(builder, result, x, ">", 709.0, _DOUBLE(math.inf))


def _atanh_series() -> list[float]:
    """2 atanh(s) / s as a polynomial in s^2. Chebyshev's needs fewer terms than Taylor's."""
    taylor = Polynomial([2 / odd for odd in range(3, 41, 2)])
    shortened = taylor.convert(domain=(0, _MAX_S**2), kind=Chebyshev).truncate(7)
    return [2.0, *shortened.convert(kind=Polynomial).coef.astype(float)]


def build_log_reduction(builder: Any, x: Any) -> tuple[Any, Any]:
    """k and s = (m - 1) / (m + 1) for a positive x = 2^k m, whose log is k ln 2 + 2 atanh(s)."""
    real = x.type  # A double, or a vector of them.
    whole = _INT if real == _DOUBLE else ir.VectorType(_INT, real.count)
    bits = builder.add(builder.bitcast(x, whole), whole(_ONE_BITS - _ROOT_HALF_BITS))
    exponent = builder.or_(builder.lshr(bits, whole(52)), whole(_ROUNDER_BITS))
    k = builder.fsub(builder.bitcast(exponent, real), real(_ROUNDER + 1023))
    mantissa = builder.add(builder.and_(bits, whole(2**52 - 1)), whole(_ROOT_HALF_BITS))
    m = builder.bitcast(mantissa, real)
    return k, builder.fdiv(builder.fsub(m, real(1.0)), builder.fadd(m, real(1.0)))


def build_log_series(builder: Any, s: Any) -> Any:
    """2 atanh(s), for the s of `build_log_reduction`."""
    series = _polynomial(builder, builder.fmul(s, s), _atanh_series())
    return builder.fmul(s, series)


def _build_log(builder: Any, x: Any) -> Any:
    """Subnormal numbers count as 0."""
    real, (k, s) = x.type, build_log_reduction(builder, x)
    result = _multiply_add(builder, k, real(math.log(2)), build_log_series(builder, s))
    result = _replace(builder, result, x, "<", 2.0**-1022, real(-math.inf))
    result = _replace(builder, result, x, "<", 0.0, real(math.nan))
    return builder.select(builder.fcmp_ordered("<", x, real(math.inf)), result, x)


def _as_intrinsic(build: Callable[[Any, Any], Any]) -> Any:
    def define(context: Any, x: Any) -> Any:
        return types.float64(types.float64), lambda _, builder, __, args: build(builder, args[0])

    return intrinsic(define)


_exp = _as_intrinsic(_build_exp)
_log = _as_intrinsic(_build_log)


@intrinsic
def _select(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda _, builder, __, args: builder.select(*args)


def _log1p(x: Any) -> Any:
    total = 1.0 + x
    # Restore what the sum rounded away; near 1, where it matters, 2 - total is 1 / total.
    return _log(total) + _select(abs(x) < 1.0, (x - (total - 1.0)) * (2.0 - total), 0.0)


def _power(base: Any, exponent: Any) -> Any:
    return _select(exponent == 0, 1.0, _exp(exponent * _log(base)))


def _register(function: Callable[..., Any], implementation: Callable[..., Any]) -> None:
    overload(function, jit_options=_OPTIONS, strict=False)(lambda *_: implementation)


_register(_elementary.exp, lambda x: _exp(x))
_register(_elementary.log, lambda x: _log(x))
_register(_elementary.log1p, _log1p)
_register(_elementary.power, _power)
_register(_elementary.where, lambda condition, a, b: _select(condition, a, b))
_register(_elementary.clip, lambda x, low, high: _select(x < low, low, _select(x > high, high, x)))
