"""Which function turns which estimator into a part."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from starhull.graph import Part
from starhull.model import category_codes


class Request(NamedTuple):
    """The estimator's `method` to reproduce, and some `rows` of its input, as floats.

    `has_text` says whether any column of the whole model's input holds text.
    """

    method: str
    rows: np.ndarray
    has_text: bool

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def codes(self, categories: Any) -> np.ndarray:
        """The floats that stand for these categories in `rows`."""
        if not self.has_text and any(isinstance(value, str) for value in categories):
            raise Unsupported("it takes text, and no rows with text were given as X")
        return category_codes(categories)


class Unsupported(Exception):
    """Says what cannot be held. `trail` gathers the estimators around it, outermost first."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.trail: list[str] = []


Exporter = Callable[[Any, Request], Part]

# By name, so that no optional package is imported, and a subclass, which may predict
# differently, is never taken for its parent.
_EXPORTERS: dict[tuple[str, str], Exporter] = {}


def exports(*class_names: str, package: str = "sklearn") -> Callable[[Exporter], Exporter]:
    """Register the decorated function for these classes."""

    def register(exporter: Exporter) -> Exporter:
        _EXPORTERS.update({(package, name): exporter for name in class_names})
        return exporter

    return register


def convert(estimator: Any, request: Request, name: str | None = None) -> Part:
    """The part that does what the estimator does. `name` is what its parent calls it."""
    kind = type(estimator)
    try:
        exporter = _EXPORTERS.get((kind.__module__.partition(".")[0], kind.__name__))
        if exporter is None:
            raise Unsupported("this kind of estimator is not supported")
        return exporter(estimator, request)
    except Unsupported as error:
        error.trail.insert(0, kind.__name__ if name is None else f"{name!r} ({kind.__name__})")
        raise
