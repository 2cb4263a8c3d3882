"""Predictions kept in files named by the hash of their content, so that they cannot be mixed up."""

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from starhull._runtime import InputError, replacing

_MAX_BYTES_IN_MEMORY = 1 << 28


@dataclass(frozen=True)
class PredictionFile:
    """Where one trial's predictions lie, and what is known without reading them."""

    folder: str
    digest: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def path(self) -> Path:
        return Path(self.folder, f"{self.digest}.npy")


def digest(array: np.ndarray) -> str:
    """A name for the array's type, shape and values."""
    hasher = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:32]


def write(predictions: np.ndarray, folder: Path) -> PredictionFile:
    """Save the predictions atomically."""
    file = PredictionFile(
        str(folder.resolve()), digest(predictions), predictions.shape, predictions.dtype.name
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(file.path) as scratch, scratch.open("wb") as stream:
            np.save(stream, predictions, allow_pickle=False)
    except OSError as error:
        raise InputError(
            f"Cannot write predictions in {file.folder} ({error.strerror}): give another folder=."
        ) from None
    return file


def read_all(files: Mapping[int, PredictionFile]) -> dict[int, np.ndarray]:
    """Each trial's predictions, which must share one shape."""
    shape = (len(files), *next(iter(files.values())).shape)
    dtype = np.result_type(*{file.dtype for file in files.values()})
    if prod(shape) * dtype.itemsize <= _MAX_BYTES_IN_MEMORY:
        stacked = np.empty(shape, dtype)
    else:
        # One map for all: a map of each file would use up the process's file descriptors.
        with tempfile.TemporaryFile() as scratch:
            stacked = np.memmap(scratch, dtype, "w+", shape=shape)
    for row, (trial, file) in zip(stacked, files.items(), strict=True):
        row[...] = _read(trial, file)
    return dict(zip(files, stacked, strict=True))


def _read(trial: int, file: PredictionFile) -> np.ndarray:
    try:
        # Unlike np.load, a memory map allocates nothing if a damaged header claims a huge shape.
        predictions = np.lib.format.open_memmap(file.path, "r")
    except OSError as error:
        raise InputError(
            f"Cannot read the predictions of trial {trial} from {file.path} ({error.strerror}). "
            "If the files have moved, give their folder=; if they are lost, choose other trials=."
        ) from None
    except ValueError:
        predictions = None
    if predictions is None or digest(predictions) != file.digest:
        raise InputError(
            f"{file.path} no longer holds the predictions that trial {trial} recorded: "
            "restore the file, or leave the trial out of trials=."
        )
    return predictions
