"""Parts to JSON and named arrays, and back."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from starhull._runtime import ModelFileError

# Importing a part's module enters it in `STORED_PARTS`.
from starhull.graph import _combinators, _encodings, _numeric, _text, _trees  # noqa: F401
from starhull.graph._part import STORED_PARTS, Opaque, Part, UnknownName

_TAGS = {kind: tag for tag, kind in STORED_PARTS.items()}
# Parts call each other, so whatever loads must also fit on the stack when it predicts.
_MAX_DEPTH = 100


def encode_graph(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON form of a part or a field. Arrays go into `arrays`, and their names stay behind."""
    if isinstance(value, Opaque):
        raise ModelFileError(value.reason)
    if isinstance(value, Part):
        held = {f.name: encode_graph(getattr(value, f.name), arrays) for f in fields(value)}
        return {"part": _TAGS[type(value)], **held}
    if isinstance(value, tuple):
        return [encode_graph(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"array": name}
    return value


def decode_graph(value: Any, read_array: Callable[[str], np.ndarray], depth: int = 0) -> Any:
    """The inverse of `encode_graph`."""
    if isinstance(value, list):
        return [decode_graph(item, read_array, depth) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return read_array(value["array"])
    if value["part"] not in STORED_PARTS:
        raise UnknownName(f"the unknown part {value['part']!r}")
    if depth == _MAX_DEPTH:
        raise ModelFileError(f"Its parts nest over {_MAX_DEPTH} deep. Fit a flatter model.")
    held = {
        key: decode_graph(item, read_array, depth + 1)
        for key, item in value.items()
        if key != "part"
    }
    return STORED_PARTS[value["part"]](**held)
