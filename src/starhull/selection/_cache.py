"""Finished fits on disk, each under a digest of everything that made it."""

import os
import pickle
import sys
import sysconfig
from dataclasses import replace
from hashlib import sha256
from inspect import isfunction
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np

from starhull import __version__
from starhull._runtime import InputError, replacing, warn
from starhull.data import SplitCache
from starhull.selection._fitting import Fit

# What pickle raises for a lambda, a lock, or an object that contains itself.
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_BYTES_AT_ONCE = 2**24


class Cache:
    """One run's view of a folder that runs may share. It digests each object only once."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        try:
            self._folder = Path(folder).expanduser()
            self._folder.mkdir(parents=True, exist_ok=True)
        except (OSError, TypeError) as error:
            raise InputError(f"Cannot use {folder} as the cache folder: {error}.") from None
        self._digests: dict[int, tuple[Any, str | None]] = {}
        self._has_warned = False

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None) -> Self | None:
        return None if folder is None else cls(folder)

    def key(self, *causes: Any) -> str | None:
        """None if a cause cannot be described, so that the fit must not be kept."""
        digests = [self._digest(cause) for cause in causes]
        if None in digests:
            return None
        return fingerprint([digests, __version__, np.__version__, sys.version_info[:2]])

    def get(self, key: str, name: str, split: int | None) -> Fit | None:
        """None if the entry is absent or damaged."""
        try:
            entry = (self._folder / f"{key}.fit").read_bytes()
        except FileNotFoundError:
            return None
        checksum, content = entry[:32], entry[32:]
        if sha256(content).digest() != checksum:
            return None
        try:
            fit = pickle.loads(content)
        except (AttributeError, ImportError):  # A class that it names has since been moved.
            return None
        return replace(fit, name=name, split=split)

    def put(self, key: str, fit: Fit) -> None:
        """A cache that cannot be written costs a warning, and never the fit."""
        try:
            content = pickle.dumps(fit, protocol=5)
            with replacing(self._folder / f"{key}.fit") as scratch, scratch.open("wb") as file:
                file.writelines([sha256(content).digest(), content])
        except (OSError, *_UNPICKLABLE) as error:
            self._warn(error)

    def _digest(self, cause: Any) -> str | None:
        if id(cause) not in self._digests:
            try:
                digest = fingerprint(cause)
            except _UNPICKLABLE as error:
                digest = None
                self._warn(error)
            self._digests[id(cause)] = cause, digest  # Holding it keeps its id from being reused.
        return self._digests[id(cause)][1]

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"Some fits cannot be cached, so a rerun will repeat them: {error}")


def fingerprint(thing: Any) -> str:
    """A digest that is the same in every process, and changes when data or parameters do.

    Installed code counts by its name and version, and the user's own by its bytecode.
    """
    digest = sha256()
    _DigestPickler(digest).dump(thing)
    return digest.hexdigest()


class _DigestPickler(pickle.Pickler):
    """Pickles into a digest. What a pickle would give only by name, or in no order, is replaced."""

    def __init__(self, digest: Any) -> None:
        super().__init__(SimpleNamespace(write=digest.update), protocol=5)
        self._numbers: dict[int, tuple[int, Any]] = {}
        self.fast = True  # Without a memo, equal objects pickle alike even if they are copies.

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, np.ndarray) and not (thing.dtype.hasobject or np.ma.isMA(thing)):
            return [thing.dtype.descr, thing.shape, _digest_of_array(thing)]
        if isinstance(thing, SplitCache):  # It holds only what follows from the data.
            return "split cache"
        if isinstance(thing, set | frozenset):
            return sorted(map(fingerprint, thing))
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames]
        if isinstance(thing, ModuleType):
            return [thing.__name__, _version(thing.__name__)]
        if isinstance(thing, type | FunctionType):
            if id(thing) in self._numbers:  # Code may refer to itself.
                return self._numbers[id(thing)][0]
            self._numbers[id(thing)] = len(self._numbers), thing
            return [thing.__module__, thing.__qualname__, _behaviour(thing)]
        return None


def _digest_of_array(array: np.ndarray) -> str:
    digest, rows = sha256(), np.atleast_1d(array)
    step = max(1, _BYTES_AT_ONCE // max(1, rows[:1].nbytes))
    for start in range(0, len(rows), step):
        digest.update(rows[start : start + step].tobytes())
    return digest.hexdigest()


def _behaviour(code: type | FunctionType) -> Any:
    if isinstance(code, type):
        return _version(code.__module__) if _is_installed(code) else _methods(code)
    enclosed = [cell.cell_contents for cell in code.__closure__ or ()]
    if _is_installed(code):
        return [_version(code.__module__), enclosed if "<locals>" in code.__qualname__ else None]
    used = {n: code.__globals__[n] for n in _names(code.__code__) if n in code.__globals__}
    return [code.__code__, code.__defaults__, code.__kwdefaults__, enclosed, used]


def _methods(kind: type) -> list[Any]:
    """A class counts by its code and its CONSTANTS: its other variables are state."""
    functions = [
        getattr(member, "fget", None) or getattr(member, "__func__", member)
        for member in vars(kind).values()
    ]
    own = [f for f in functions if isinstance(f, FunctionType)]
    helpers = [f.__globals__.get(name) for f in own for name in _names(f.__code__)]
    own += [f for f in helpers if isinstance(f, FunctionType) and not _is_installed(f)]
    wrapped = [getattr(f, "__wrapped__", f) for f in own]
    code = [(f.__code__, f.__defaults__, f.__kwdefaults__) for f in wrapped if isfunction(f)]
    return [kind.__bases__, code, {n: value for n, value in vars(kind).items() if n.isupper()}]


def _names(code: CodeType) -> list[str]:
    inner = [name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c)]
    return [*code.co_names, *inner]


def _is_installed(code: type | FunctionType) -> bool:
    module = code.__module__ or ""
    if module.partition(".")[0] in (*sys.builtin_module_names, "starhull"):
        return True
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and (path.startswith(_INSTALLED) or "-packages" in path)


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))
