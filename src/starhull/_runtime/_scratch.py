"""Room for many models' predictions: in memory while they are small, and otherwise on disk."""

import shutil
import tempfile
from math import prod
from typing import Any

import numpy as np

from starhull._runtime._errors import InputError

_MAX_BYTES_IN_MEMORY = 2**28


def empty_predictions(shape: tuple[int, ...], dtype: Any = float, n_held: int = 0) -> np.ndarray:
    """An unfilled array whose first axis is for the models. `n_held` others have room already.

    A large one maps a temporary file, so the system keeps in memory only what there is room for.
    The file has no name: no other user can open it, and it goes with the last view of the array,
    even if the process is killed.
    """
    bytes_each = prod(shape[1:]) * np.dtype(dtype).itemsize
    n_bytes = shape[0] * bytes_each
    if not n_bytes or n_bytes + n_held * bytes_each <= _MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    # Writing to a map on a full disk would kill the process without a message.
    if shutil.disk_usage(folder).free < n_bytes:
        raise InputError(
            f"The predictions need {n_bytes / 1e9:.3g} GB of scratch space, which {folder} lacks. "
            "Free some, or set TMPDIR to a folder on a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
