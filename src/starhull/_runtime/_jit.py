"""The one JIT decorator."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numba
from numba.core import event

import starhull._runtime._elementary_compiled  # noqa: F401  (lets kernels call exp, log and where)

# Kernels inline code from these files, and numba's cache watches only the kernel's own file.
_INLINED_SOURCES = (
    "_runtime/_jit.py",
    "_runtime/_simd.py",
    "_runtime/_elementary*.py",
    "losses/*.py",
    "solvers/gradient/_optimizers.py",
    "solvers/_matrix_kernels.py",
)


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


_COMPILING, _ENABLING = event.TimingListener(), _Enabling()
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


@cache
def _inlined_digest() -> int:
    package = Path(__file__).parents[1]
    paths = [path for pattern in _INLINED_SOURCES for path in sorted(package.glob(pattern))]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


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
    or kill forked children. A kernel may call pieces of its own file and of `_INLINED_SOURCES`.
    `variant` tells apart the kernels that one closure makes, which would share a name in the cache.
    Only other kernels can call an `internal` one, which spares compiling its Python wrapper.
    """
    if function is None:
        return partial(kernel, reorder=reorder, variant=variant, internal=internal)
    function.__qualname__ += f"_{_inlined_digest():08x}_" + "".join(f"{flag:d}" for flag in variant)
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
