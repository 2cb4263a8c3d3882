"""A typed record as JSON and named arrays, and back."""

import json
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from math import isfinite
from typing import Any, TypeVar

import msgspec
import numpy as np

from starhull._runtime import ModelFileError
from starhull.graph import InvalidModel, Part, UnknownName, decode_graph, encode_graph
from starhull.losses import STORED_LOSSES, Loss
from starhull.model._evaluation import Evaluation
from starhull.tables import Schema

Record = TypeVar("Record")

_MAX_INTEGER = 2**64  # The largest that NumPy holds, as a class label may be.


def encode(header: dict[str, Any], record: Any, arrays: dict[str, np.ndarray]) -> bytes:
    """One JSON object with the fields of both. Arrays go into `arrays`, under the names used."""
    plain = partial(_plain, arrays=arrays)
    return json.dumps(header | plain(record), default=plain, separators=(",", ":")).encode()


def parse(content: bytes) -> Any:
    """JSON whose numbers are all finite. msgspec's parser would refuse text that is not Unicode."""
    return json.loads(content, parse_float=_float, parse_constant=_float, parse_int=_integer)


def decode(
    plain: Any, kind: type[Record], read_array: Callable[[str], np.ndarray] | None = None
) -> Record:
    """Parsed JSON as a record of that kind, with the type of every field checked."""
    try:
        return msgspec.convert(plain, kind, dec_hook=partial(_decode_field, read_array))
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, ModelFileError):
            raise error.__cause__ from None
        raise InvalidModel(str(error)) from None


def _plain(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """One level of a value that `json` does not know."""
    if isinstance(value, Part | np.ndarray):
        return encode_graph(value, arrays)
    if isinstance(value, Schema | Evaluation):
        return value.to_json()
    if isinstance(value, Loss):
        # A subclass may compute anything, so it is never taken for its parent.
        if STORED_LOSSES.get(name := type(value).__name__) is not type(value):
            return None
        return {"name": name, "parameters": {key: float(v) for key, v in vars(value).items()}}
    if isinstance(value, msgspec.Struct):
        stored = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return {"kind": value.__struct_config__.tag, **dict(stored)}
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _decode_field(read_array: Any, kind: type, value: Any) -> Any:
    """A field of a type that msgspec does not know: a part, a loss or an array."""
    if kind is Part:
        return decode_graph(value, read_array)
    if kind is Loss:
        if value["name"] not in STORED_LOSSES:
            raise UnknownName(f"the unknown loss {value['name']!r}")
        parameters = msgspec.convert(value["parameters"], dict[str, float])
        return STORED_LOSSES[value["name"]](**parameters)
    array = value if isinstance(value, np.ndarray) else read_array(value["array"])
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64)


def _float(text: str) -> float:
    if not isfinite(value := float(text)):
        raise InvalidModel("a number is not finite")
    return value


def _integer(text: str) -> int:
    if abs(value := int(text)) >= _MAX_INTEGER:
        raise InvalidModel("a number is too large")
    return value
