"""Dataclasses of plain values, read back from JSON with every field checked."""

import math
from dataclasses import MISSING, Field, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import numpy as np

from starhull._runtime import ModelFileError
from starhull.graph import InvalidModel

_MAX_LABEL_CHARACTERS = 1 << 24


def damaged(name: str) -> ModelFileError:
    return ModelFileError(f"The model file is damaged: its {name} is not valid. Fit it again.")


def checked(value: Any, kind: Any, name: str) -> Any:
    """`value`, from JSON, as the annotated type `kind`. The only union is `X | None`.

    A field with a default may be absent, as it is in files older than the field. A private one
    is stored without its underscore.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else checked(value, arguments[0], name)
    if isinstance(kind, type) and is_dataclass(kind):
        keys = {field.name.lstrip("_"): field for field in fields(kind)}
        if isinstance(value, dict) and all(k in value for k, f in keys.items() if _is_needed(f)):
            given = ((key, field) for key, field in keys.items() if key in value)
            return kind(
                **{field.name: checked(value[key], field.type, key) for key, field in given}
            )
    elif origin is tuple:
        if isinstance(value, list):
            return tuple(checked(entry, arguments[0], name) for entry in value)
    elif origin is dict:
        if isinstance(value, dict):
            return {key: checked(entry, arguments[1], key) for key, entry in value.items()}
    elif origin is Literal:
        if value in arguments:
            return value
    elif kind is Any or (isinstance(value, kind) and _is_in_range(value)):
        return value
    raise damaged(name)


def _is_needed(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def _is_in_range(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < 1 << 63
    return not isinstance(value, float) or math.isfinite(value)


def check_labels(labels: Any) -> None:
    """An array of text pads every label to the longest, so a small file could fill the memory."""
    if labels is None:
        return
    if not all(isinstance(label, str | int | float) for label in labels):
        raise InvalidModel("the labels must be text, numbers or booleans")
    if len(labels) * max(len(str(label)) for label in labels) > _MAX_LABEL_CHARACTERS:
        raise ModelFileError(
            f"Padded to the longest, its labels take over {_MAX_LABEL_CHARACTERS:,} characters. "
            "Shorten them."
        )


def stored_floats(stored: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return stored.astype(np.float64)
