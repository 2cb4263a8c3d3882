"""The one JIT decorator."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numba
import numpy as np
from numba.core import event

from starhull._runtime import _elementary_compiled  # Lets kernels call exp, log and where.

# A module that has none of these defines nothing that a kernel can call.
_DECORATORS = ("kernel", "inlined", "overload", "intrinsic")


class _Enabling(event.Listener):
    """Lifts NUMBA_DISABLE_JIT while numba compiles, and leaves it in force for the user's code.

    Kernels hold machine instructions that Python cannot run, so they are always compiled.
    """

    def __init__(self) -> None:
        self._lock, self._depth, self._setting = Lock(), 0, 0

    def on_start(self, _: Any) -> None:
        with self._lock:
            if not self._depth:
                self._setting, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
            self._depth += 1

    def on_end(self, _: Any) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                numba.config.DISABLE_JIT = self._setting


_COMPILING = event.TimingListener()
_ENABLING = _Enabling()
event.register("numba:compiler_lock", _COMPILING)
if numba.config.DISABLE_JIT:
    event.register("numba:compiler_lock", _ENABLING)


def _njit(function: Callable[..., Any], **options: Any) -> Any:
    # No kernel is passed as a C function, and that wrapper takes a tenth of the time to compile.
    options = {"error_model": "numpy", "no_cfunc_wrapper": True} | options
    _ENABLING.on_start(None)
    try:
        return numba.njit(function, **options)
    finally:
        _ENABLING.on_end(None)


def seconds_compiling() -> float:
    """The time that this process has spent on compiling kernels, or loading them from the cache."""
    return float(_COMPILING.duration) if _COMPILING.done else 0.0


def source_digest(*module_names: str) -> str:
    """Changes with anything that code compiled from these modules can hold.

    numba's cache watches only a kernel's own file, but a kernel also inlines the compiled functions
    that its module imports, and freezes the constants and the layouts of named tuples.
    """
    modules, digest = list(module_names), 0
    for module_name in modules:  # The list grows as imports are followed.
        namespace = vars(sys.modules[module_name])
        digest = zlib.crc32(_source(namespace["__file__"]), digest)
        for name, value in list(namespace.items()):
            if name.isupper() or isinstance(value, type):
                digest = zlib.crc32(_frozen(value).encode(), digest)
            elif callable(value) and _is_compiled(value) and value.__module__ not in modules:
                modules.append(value.__module__)
    return f"{digest:08x}"


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()


def _is_compiled(function: Callable[..., Any]) -> bool:
    home = getattr(function, "__module__", None) or ""
    return home.startswith("starhull.") and any(map(vars(sys.modules[home]).get, _DECORATORS))


def _frozen(value: Any) -> str:
    """What a kernel would keep of a global, written in the same way by every process."""
    if isinstance(value, tuple | list | dict):
        return repr([*map(_frozen, value.items() if isinstance(value, dict) else value)])
    if isinstance(value, type) and issubclass(value, tuple):
        return repr((value.__module__, getattr(value, "_fields", ())))
    if isinstance(value, np.ndarray | np.generic):
        return repr((value.dtype, value.tolist()))
    return repr(value) if isinstance(value, int | float | str) else ""


def kernel(
    function: Callable[..., Any] | None = None,
    *,
    reorder: bool = False,
    variant: tuple[int, ...] = (),
    internal: bool = False,
) -> Any:
    """Compile a serial function that releases the GIL, and cache it on disk.

    `reorder` lets sums be regrouped, which vectorises them. NaN and infinity always keep their
    meaning. Threads come from `Pool`: numba's own pools abort under Python threads
    or kill forked children. Import by name what a kernel takes from another module, so that
    `source_digest` sees it.
    `variant` tells apart the kernels that one closure makes, which would share a name in the cache.
    Only other kernels can call an `internal` one, which spares compiling its Python wrapper.
    """
    if function is None:
        return partial(kernel, reorder=reorder, variant=variant, internal=internal)
    digest = source_digest(__name__, _elementary_compiled.__name__, function.__module__)
    function.__qualname__ += f"_{digest}_" + "".join(f"{flag:d}" for flag in variant)
    flags = {"contract", "reassoc", "nsz"} if reorder else {"contract"}
    compiled = _njit(function, nogil=True, fastmath=flags, no_cpython_wrapper=internal)
    # Raised when no cache folder is writable: compile in every process instead.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a piece of a kernel into each kernel that calls it."""
    usual = {"fastmath": False, "forceinline": True, "no_cpython_wrapper": True}
    return _njit(function, **usual | options)
