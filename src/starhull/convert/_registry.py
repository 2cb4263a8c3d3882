"""The registry of converters. A converter turns a fitted estimator into a part."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from starhull.graph import Part
from starhull.model import category_codes


class Request(NamedTuple):
    """The estimator `method` to convert, and sample `rows` of its input as floats.

    `has_text` says whether any column of the whole model's input holds text.
    """

    method: str
    rows: np.ndarray
    has_text: bool

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def codes(self, categories: Any) -> np.ndarray:
        """Return the floats that encode these categories in `rows`."""
        if not self.has_text and any(isinstance(value, str) for value in categories):
            raise Unsupported("it takes text, and no rows with text were given as X")
        return category_codes(categories)


class Unsupported(Exception):
    """An estimator cannot be converted. `path` leads to it from the outermost estimator."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.path: list[str] = []


Converter = Callable[[Any, Request], Part]

# Keys are (package, class name), so no optional package has to be imported. A subclass does not
# match its parent, because it may predict differently.
_CONVERTERS: dict[tuple[str, str], Converter] = {}


def converts(*class_names: str, package: str = "sklearn") -> Callable[[Converter], Converter]:
    """Register the decorated function as the converter of these classes."""

    def register(converter: Converter) -> Converter:
        _CONVERTERS.update({(package, name): converter for name in class_names})
        return converter

    return register


def convert(estimator: Any, request: Request, name: str | None = None) -> Part:
    """Convert a fitted estimator to a part. `name` is its name in its parent, for errors."""
    kind = type(estimator)
    try:
        converter = _CONVERTERS.get((kind.__module__.partition(".")[0], kind.__name__))
        if converter is None:
            raise Unsupported("this kind of estimator is not supported")
        return converter(estimator, request)
    except Unsupported as error:
        error.path.insert(0, kind.__name__ if name is None else f"{name!r} ({kind.__name__})")
        raise
