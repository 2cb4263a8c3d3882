"""Records beside numba's cache of which work has been compiled, since numba cannot be asked."""

import sys
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path

import numba
from llvmlite import binding

from starhull._runtime._jit import kernel


@kernel
def _locate_cache() -> None:
    """Never called. numba keeps it where it keeps the other kernels."""


def cache_folder() -> Path | None:
    """None if numba found no folder to write to, and so compiles again in every process."""
    folder = _locate_cache.stats.cache_path
    return None if folder is None else Path(folder)


@cache
def _installation() -> str:
    """Changes with everything that makes numba compile again."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    processor = (
        numba.config.CPU_NAME or binding.get_host_cpu_name(),
        numba.config.CPU_FEATURES
        if numba.config.CPU_NAME
        else numba.core.codegen.get_host_cpu_features(),
    )
    stamps = [path.stat().st_mtime for path in sources]
    return blake2b(repr((numba.__version__, processor, stamps)).encode()).hexdigest()


def _record(work: str) -> Path | None:
    folder = cache_folder()
    return folder and folder / f"{work}.{sys.implementation.cache_tag}.compiled"


def was_compiled(work: str) -> bool:
    record = _record(work)
    return record is not None and record.exists() and record.read_text() == _installation()


def mark_compiled(work: str) -> None:
    if (record := _record(work)) is not None:
        with suppress(OSError):  # Then the next fit only checks the cache again.
            record.write_text(_installation())
