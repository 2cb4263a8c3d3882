"""Dataclasses of plain values, read back from JSON with every field checked."""

import math
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from starhull._errors import ModelFileError


def damaged(name: str) -> ModelFileError:
    return ModelFileError(f"The model file is damaged: its {name} is not valid. Fit it again.")


def checked(value: Any, kind: Any, name: str) -> Any:
    """`value`, from JSON, as the annotated type `kind`. The only union is `X | None`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else checked(value, arguments[0], name)
    if isinstance(kind, type) and is_dataclass(kind):
        kinds = {field.name: field.type for field in fields(kind)}
        if isinstance(value, dict) and kinds.keys() <= value.keys():
            return kind(**{key: checked(value[key], kinds[key], key) for key in kinds})
    elif origin is tuple:
        if isinstance(value, list):
            return tuple(checked(entry, arguments[0], name) for entry in value)
    elif origin is dict:
        if isinstance(value, dict):
            return {key: checked(entry, arguments[1], key) for key, entry in value.items()}
    elif origin is Literal:
        if value in arguments:
            return value
    elif kind is Any or (
        isinstance(value, kind) and not (isinstance(value, float) and not math.isfinite(value))
    ):
        return value
    raise damaged(name)
