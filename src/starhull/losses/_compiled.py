"""Lets kernels take a built-in loss as an argument and call its methods on scalars.

The methods are compiled from the loss's own source, so a loss has one definition. Each kernel
is compiled and cached once per class of loss, whatever its parameters.
"""

from dataclasses import fields
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    make_attribute_wrapper,
    models,
    overload_method,
    register_model,
    typeof_impl,
    unbox,
)

from starhull._runtime import source_digest
from starhull.losses._base import Loss
from starhull.losses._lookup import SCORE_LOSSES
from starhull.losses._probabilities import NegativeLog
from starhull.losses._registry import REGISTRY
from starhull.losses._rounded import RoundedHinge, RoundedPinball, RoundedPower

_BUILT_IN: list[Any] = [
    *(entry.kind for entry in REGISTRY),
    *map(type, SCORE_LOSSES.values()),
    *(NegativeLog, RoundedHinge, RoundedPinball, RoundedPower),
]
# Kernels pass one number at a time, which a loss of several classes cannot take.
_COMPILED: list[Any] = [kind for kind in dict.fromkeys(_BUILT_IN) if not kind.multiclass]
_PARAMETERS = sorted({field.name for kind in _COMPILED for field in fields(kind)})
_METHODS = ("value", "gradient", "hessian", "conjugate")

# What a kernel annotates its loss argument with. Importing the name also teaches numba these types.
CompiledLoss = Any


def is_compiled(loss: Loss) -> bool:
    """Whether kernels can take this loss. A subclass may override anything, so it cannot."""
    return type(loss) in _COMPILED


class _LossType(types.Type):
    """Its name is part of the key in numba's cache, so it holds a digest of the loss's source.

    The cache pickles it, so it does not refer to the loss's class, which may since have moved.
    """

    def __init__(self, kind: type[Loss]) -> None:
        methods = (getattr(kind, name) for name in _METHODS)
        digest = source_digest(__name__, *(method.__module__ for method in methods))
        super().__init__(f"Loss[{kind.__name__}, {digest}]")


@register_model(_LossType)
class _LossModel(models.StructModel):
    def __init__(self, manager: Any, loss_type: _LossType) -> None:
        super().__init__(manager, loss_type, [(name, types.float64) for name in _PARAMETERS])


@unbox(_LossType)
def _unbox(loss_type: Any, loss: Any, c: Any) -> Any:
    struct = cgutils.create_struct_proxy(loss_type)(c.context, c.builder)
    for field in fields(_KINDS[loss_type]):
        parameter = c.pyapi.object_getattr_string(loss, field.name)
        setattr(struct, field.name, c.unbox(types.float64, parameter).value)
        c.pyapi.decref(parameter)
    return NativeValue(struct._getvalue(), is_error=c.pyapi.c_api_error())


def _compile_method(name: str) -> None:
    options = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}
    overload_method(_LossType, name, jit_options=options, strict=False)(
        lambda self, first, y: getattr(_KINDS[self], name)
    )


_TYPES = {kind: _LossType(kind) for kind in _COMPILED}
_KINDS = {loss_type: kind for kind, loss_type in _TYPES.items()}
for _kind in _COMPILED:
    typeof_impl.register(_kind)(lambda loss, _: _TYPES[type(loss)])
for _parameter in _PARAMETERS:
    make_attribute_wrapper(_LossType, _parameter, _parameter)
for _method in _METHODS:
    _compile_method(_method)
