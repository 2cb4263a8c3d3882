"""Picks the form by the file's name, and moves the file into place once it is whole."""

import os
from collections.abc import Iterable
from typing import Any

from starhull._runtime import Destination, InputError, marked_kind
from starhull.model.export._exported import Exported

EXPORT = marked_kind(
    "a starhull export",
    (".onnx", ".c"),
    # The first line of C, or the version and the producer with which ONNX starts.
    rb'/\* A model of "[^\n]*", written by starhull |\x08.\x12\x08starhull',
)


def write_exported(
    model: Exported, path: str | os.PathLike[str], force: bool = False, inputs: Iterable[Any] = ()
) -> None:
    destination = Destination(path, EXPORT, force, inputs)
    if destination.extension == ".c":
        from starhull.model.export._c import to_c

        content = to_c(model, destination.path.stem).encode("ascii")
    else:
        try:
            from starhull.model.export._onnx import to_checked_onnx
        except ModuleNotFoundError as error:
            raise InputError(
                f"Writing and checking ONNX needs {error.name}: pip install 'starhull[onnx]'."
            ) from None
        content = to_checked_onnx(model)
    with destination.writing() as scratch:
        scratch.write_bytes(content)
