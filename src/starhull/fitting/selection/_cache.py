"""Finished fits on disk, each under a digest of everything that made it."""

import os
import pickle
import sys
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np

from starhull import __version__
from starhull._runtime import InputError, replacing, warn
from starhull.fitting.selection._fingerprint import fingerprint
from starhull.fitting.selection._fitting import Fit

# What pickle raises for a lambda, a lock, or an object that contains itself.
_UNPICKLABLE = (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError)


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
        """None if a cause cannot be described, so that the fit must not be kept."""
        digests = [self._digest(cause) for cause in causes]
        if None in digests:
            return None
        return fingerprint([digests, __version__, np.__version__, sys.version_info[:2]])

    def get(self, key: str, name: str, split: int | None) -> Fit | None:
        """None if the entry is absent, damaged, or another user's pickle, which could run code."""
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

    def put(self, key: str, fit: Fit) -> None:
        """A cache that cannot be written costs a warning, and never the fit."""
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
