"""Finished fits on disk, each under a digest of the data, settings and code that made it."""

import dis
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from itertools import chain, pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np

from starhull import __version__
from starhull._runtime import InputError, replacing, slices, warn
from starhull.fitting.selection._job import JobResult
from starhull.tables import SplitCache

# What pickle raises for a lambda, a lock, or an object that contains itself.
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_BYTES_AT_ONCE = 2**24
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")
_WRITING_METHODS = ("append", "extend", "add", "clear", "write", "flush")


class Cache:
    """One run's view of a folder that runs may share. It digests each object only once."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        try:
            self._folder = Path(folder).expanduser()
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
        except (OSError, TypeError) as error:
            raise InputError(f"Cannot use {folder} as the cache folder: {error}.") from None
        self._digests: dict[int, tuple[Any, str | None]] = {}
        self._has_warned = False

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None) -> Self | None:
        return None if folder is None else cls(folder)

    def key(self, *causes: Any) -> str | None:
        """A digest of the causes. It is None if one cannot be digested: that fit is not kept."""
        digests = [self._digest(cause) for cause in causes]
        if None in digests:
            return None
        return fingerprint([digests, __version__, np.__version__, sys.version_info[:2]])

    def get(self, key: str, name: str, split: int | None) -> JobResult | None:
        """The kept fit. None if absent, damaged, or another user's, as a pickle can run code."""
        try:
            with (self._folder / f"{key}.fit").open("rb") as file:
                if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid != os.geteuid():
                    self._warn(f"{self._folder} holds entries of another user.")
                    return None
                entry = file.read()
        except (FileNotFoundError, PermissionError):
            return None
        checksum, content = entry[:32], entry[32:]
        if sha256(content).digest() != checksum:
            return None
        try:
            fit = pickle.loads(content)
        except (AttributeError, ImportError):  # A class that it names has since been moved.
            return None
        return replace(fit, name=name, split=split)

    def put(self, key: str, fit: JobResult) -> None:
        """Keeps the fit. If the folder cannot be written, it only warns."""
        try:
            content = pickle.dumps(fit, protocol=5)
            path = self._folder / f"{key}.fit"
            path.unlink(missing_ok=True)  # Or the new entry would inherit its permissions.
            with replacing(path) as scratch, scratch.open("wb") as file:
                scratch.chmod(0o600)  # It holds a fitted model, and predictions of the rows.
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

    def _warn(self, error: Exception | str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"Some fits cannot be cached, so a rerun will repeat them: {error}")


def fingerprint(thing: Any) -> str:
    """A digest that is the same in every process, and changes when data or parameters do.

    Installed code counts by its name and version, and the user's own by its bytecode and the values
    that it reads.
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
            behaviour = _of_class(thing) if isinstance(thing, type) else _of_function(thing)
            return [thing.__module__, thing.__qualname__, behaviour]
        if callable(thing) and "__wrapped__" in getattr(thing, "__dict__", ()):
            return [type(thing), thing.__wrapped__]  # As under `functools.cache` or `numba.njit`.
        return None


def _digest_of_array(array: np.ndarray) -> str:
    digest, rows = sha256(), np.atleast_1d(array)
    for block in slices(len(rows), _BYTES_AT_ONCE // max(1, rows[:1].nbytes)):
        digest.update(rows[block].tobytes())
    return digest.hexdigest()


def _of_function(function: FunctionType) -> list[Any]:
    code, module = function.__code__, function.__globals__.get("__name__", "")
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    if _is_installed(module):
        return [_version(module), enclosed if "<locals>" in code.co_qualname else None]
    names = sorted({name for name, is_read in _uses(code) if is_read})
    # An attribute such as `self.model` must not bring in a script's own `model`.
    steps = chain.from_iterable(_instructions(code))
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    visible = {k: v for k, v in function.__globals__.items() if {k, "globals"} & loaded}
    scopes = [visible, *map(vars, _imported(function))]
    values = []
    for scope in scopes:  # The user's modules join the list as the code is seen to reach them.
        read = {name: scope[name] for name in names if name in scope and name[:2] != "__"}
        values.append(read)
        reached = (vars(value) for value in read.values() if _is_own_module(value))
        scopes += [inner for inner in reached if all(inner is not known for known in scopes)]
    return [code, function.__defaults__, function.__kwdefaults__, enclosed, values]


def _of_class(kind: type) -> Any:
    if _is_installed(kind.__module__):
        return _version(kind.__module__)
    members = {name: _undecorated(member) for name, member in vars(kind).items()}
    methods = {name: member for name, member in members.items() if isinstance(member, FunctionType)}
    uses = {use for method in methods.values() for use in _uses(method.__code__)}
    # Python fills in some attributes only once they are needed.
    attributes = {
        name: value
        for name, value in members.items()
        if not name.startswith(("__", "_abc_"))
        and ((name, True) in uses or (name, False) not in uses)
    }
    return [kind.__bases__, methods | attributes]


def _undecorated(member: Any) -> Any:
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, property):
        return member.fget
    is_descriptor = hasattr(type(member), "__get__") and not isinstance(member, FunctionType)
    return getattr(member, "__wrapped__", member) if is_descriptor else member


def _instructions(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Those of the code, and of each function that it defines."""
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _uses(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Each use of a name, and whether it reads it. A counter or a log is only written to.

    A string counts as a name, since `getattr` takes one.
    """
    for steps in _instructions(code):
        targets = {_start(step) for step in steps if step.opname.startswith("STORE_")} - {None}
        # A call whose result is used, such as `frame.add(1)`, reads its object.
        unused = {
            _start(step) for step, following in pairwise(steps) if following.opname == "POP_TOP"
        }
        for step, following in pairwise(steps):
            if step.opname in ("STORE_ATTR", "STORE_GLOBAL"):
                yield step.argval, False
            elif step.opname == "IMPORT_FROM":
                yield step.argval, True
            elif step.opname in _LOADS and isinstance(step.argval, str):
                is_method = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                is_filled = is_method and following.argval in _WRITING_METHODS
                yield step.argval, _start(step) not in (unused - {None} if is_filled else targets)


def _start(step: dis.Instruction) -> tuple[Any, int] | None:
    """Where its expression starts in the source, as `calls` and `calls[name]` do alike."""
    place = step.positions
    return None if place is None or place.col_offset is None else (place.lineno, place.col_offset)


def _imported(function: FunctionType) -> Iterator[ModuleType]:
    """The user's own modules that the function imports in its body."""
    for steps in _instructions(function.__code__):
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError, TypeError):
                    name = "." * steps[index - 2].argval + step.argval
                    module = import_module(name, function.__globals__.get("__package__"))
                    if _is_own_module(module):
                        yield module


def _is_own_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and not _is_installed(value.__name__)


def _is_installed(module: str) -> bool:
    if module.partition(".")[0] in (*sys.builtin_module_names, "starhull"):
        return True
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and (path.startswith(_INSTALLED) or "-packages" in path)


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))
