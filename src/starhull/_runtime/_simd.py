"""Explicit vectors of eight doubles for kernels, for loops that LLVM does not vectorise itself.

LLVM maps them to the widest registers the processor has. Loads take raw addresses: the caller
keeps the array alive and the address inside it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from starhull._runtime._elementary_compiled import build_log_reduction, build_log_series

WIDTH = 8
FLOAT64 = 0.0  # A number to pass as `like`.
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, WIDTH)
_BITS = ir.VectorType(_I64, WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_LANES = _LanesType()


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, WIDTH)([0] * WIDTH))


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic on two vectors, either of which may be a number."""

    def define(_: Any, a: Any, b: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return build(builder, *(_widen(builder, arg) for arg in args))

        return _LANES(*(t if t == _LANES else types.float64 for t in (a, b))), generate

    return intrinsic(define)


def _unary(build: Callable[[Any, Any], Any]) -> Any:
    """An intrinsic from one vector to another."""

    def define(_: Any, lanes: Any) -> Any:
        return _LANES(_LANES), lambda _, builder, __, args: build(builder, args[0])

    return intrinsic(define)


def _register_operator(name: str, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        overload(function, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None
        )


for _names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _register_operator(*_names)

# Both return their second argument where either is NaN.
larger = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _mask(builder: Any, vector: Any, keep: int, put: int = 0) -> Any:
    masked = builder.and_(builder.bitcast(vector, _BITS), _BITS([keep] * WIDTH))
    return builder.bitcast(builder.or_(masked, _BITS([put] * WIDTH)), _VECTOR)


def _build_exponent(builder: Any, vector: Any) -> Any:
    biased = builder.lshr(builder.bitcast(vector, _BITS), _BITS([52] * WIDTH))
    shifted = _mask(builder, biased, 2**11 - 1, (1023 + 52) << 52)
    return builder.fsub(shifted, _VECTOR([2.0**52 + 1023] * WIDTH))


magnitude = _unary(lambda builder, vector: _mask(builder, vector, 2**63 - 1))
# For a positive and finite x, log x = log_exponent(x) ln 2 + log_series(log_argument(x)).
log_exponent = _unary(lambda builder, vector: build_log_reduction(builder, vector)[0])
log_argument = _unary(lambda builder, vector: build_log_reduction(builder, vector)[1])
log_series = _unary(build_log_series)
# The m in [1, 2) and the e of x = m 2^e, for a positive x.
mantissa = _unary(lambda builder, vector: _mask(builder, vector, 2**52 - 1, 1023 << 52))
exponent = _unary(_build_exponent)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _LANES(types.float64), lambda _, builder, __, args: _widen(builder, args[0])


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector, count = args[0], WIDTH
        while count > 1:
            count //= 2
            picks = [ir.VectorType(_I32, count)(list(range(a, a + count))) for a in (0, count)]
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, p) for p in picks))
        return builder.extract_element(vector, _I32(0))

    return types.float64(_LANES), generate


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """Where an array's data begins. Only for arguments: numba frees a local at its last use."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, _I64)

    return types.int64(array), generate


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1, typ=kind)


@intrinsic
def load_one(_: Any, address: Any, like: Any) -> Any:
    """The number at this address, which has the type of `like`, as a float64."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.fpext(_read(builder, args[0], args[1].type), _DOUBLE)

    return types.float64(types.int64, like), generate


@intrinsic
def load(_: Any, address: Any, like: Any) -> Any:
    """Eight adjacent numbers of the type of `like`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.fpext(_read(builder, args[0], ir.VectorType(args[1].type, WIDTH)), _VECTOR)

    return _LANES(types.int64, like), generate


@intrinsic
def gather(_: Any, addresses: Any, offset: Any, like: Any) -> Any:
    """A number of the type of `like` from `offset` bytes past each of eight addresses."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = ir.VectorType(args[2].type, WIDTH)(ir.Undefined)
        for lane, base in enumerate(cgutils.unpack_tuple(builder, args[0])):
            number = _read(builder, builder.add(base, args[1]), args[2].type)
            vector = builder.insert_element(vector, number, _I32(lane))
        return builder.fpext(vector, _VECTOR)

    return _LANES(types.UniTuple(types.int64, WIDTH), types.int64, like), generate


@intrinsic
def store(_: Any, address: Any, lanes: Any) -> Any:
    """Write eight adjacent float64 numbers."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], _VECTOR.as_pointer()), align=1)

    return types.void(types.int64, _LANES), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start loading this address into the cache. Any address is safe."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(2), _I32(1)])

    return types.void(types.int64), generate


@intrinsic
def difference(_: Any, a: Any, b: Any) -> Any:
    """a - b, protected from reordering, which could subtract last and lose precision."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        # numba puts its own flags only on instructions that have none.
        return builder.fsub(*args, flags=["contract"])

    return types.float64(types.float64, types.float64), generate
