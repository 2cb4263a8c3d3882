"""Results as JSON holds them. It has no infinity and no NaN."""

import json
from dataclasses import asdict, is_dataclass
from math import isfinite
from os import PathLike, fspath
from typing import Any


def if_finite(value: float) -> float | None:
    return value if isfinite(value) else None


def as_json(value: Any) -> Any:
    """Plain dicts, lists, text and numbers, with None for a number that is not finite."""
    return json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None)


def _plain(value: Any) -> Any:
    """Of a dataclass, a path or one of NumPy's numbers."""
    if is_dataclass(type(value)):
        return asdict(value)
    return fspath(value) if isinstance(value, PathLike) else value.item()
