"""Picks the form by the file's name, and moves the file into place once it is whole."""

import os
from pathlib import Path

from starhull._runtime import InputError, replacing
from starhull.export._exported import Exported


def write_exported(model: Exported, path: str | os.PathLike[str]) -> None:
    name = Path(path)
    if name.suffix.lower() == ".c":
        from starhull.export._c import to_c

        content = to_c(model, name.stem).encode("ascii")
    elif name.suffix.lower() == ".onnx":
        try:
            from starhull.export._onnx import to_checked_onnx
        except ModuleNotFoundError as error:
            raise InputError(
                f"Writing and checking ONNX needs {error.name}: pip install 'starhull[onnx]'."
            ) from None
        content = to_checked_onnx(model)
    else:
        raise InputError(f"Cannot tell the form from {name.name}: end the name with .onnx or .c.")
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another path.") from None
