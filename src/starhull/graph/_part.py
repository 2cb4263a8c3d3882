"""What every part of a predictor is: a frozen function from one float matrix to another."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, get_args, get_origin

import numpy as np

from starhull._runtime import ModelFileError

# A field's annotation gives its dtype and its number of dimensions.
Vector = Annotated[np.ndarray, np.float64, 1]
Matrix = Annotated[np.ndarray, np.float64, 2]
Cube = Annotated[np.ndarray, np.float64, 3]
Indices = Annotated[np.ndarray, np.int32, 1]
IndexMatrix = Annotated[np.ndarray, np.int32, 2]
Flags = Annotated[np.ndarray, np.bool_, 1]
FlagCube = Annotated[np.ndarray, np.bool_, 3]


class Unsound(ModelFileError):
    """Says in a clause what is wrong with a graph. Whoever reads or builds it adds the remedy."""


class UnknownName(Unsound):
    """A part or a function that this release does not have, though a later one may."""


@dataclass(frozen=True, eq=False)
class Part(ABC):
    """Maps float64 rows of shape (n, width) to float64 rows, and leaves its input unchanged.

    A part is a dataclass of arrays, scalars and tuples of parts, which is all that the model file
    needs to know. Its fields' types are checked when it is built, and their values by
    `output_width`, which must succeed before the part is called.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _conform(getattr(self, field.name), field.type)
            self.require(value is not None, f"'{field.name}' has the wrong type")
            object.__setattr__(self, field.name, value)

    @abstractmethod
    def __call__(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def output_width(self, width: int) -> int:
        """Check that this part is sound for rows of `width` columns, and count those it returns."""

    def peak_width(self, width: int) -> int:
        """The most columns held on the way, which sets how many rows go through at a time."""
        return max(width, self.output_width(width))

    def require(self, holds: Any, fault: str = "its arrays do not fit each other") -> None:
        if not holds:
            raise Unsound(f"in {type(self).__name__}, {fault}")


def within(values: np.ndarray, low: int, high: int) -> bool:
    """Whether every value is in [low, high)."""
    return values.size == 0 or (low <= values.min() and values.max() < high)


def _conform(value: Any, annotation: Any) -> Any:
    """The value as its annotation describes it, or None where it is something else."""
    if get_origin(annotation) is tuple:
        holds_parts = isinstance(value, list | tuple) and all(isinstance(v, Part) for v in value)
        return tuple(value) if holds_parts else None
    if get_origin(annotation) is Annotated:
        _, dtype, ndim = get_args(annotation)
        given = np.asarray(value)
        if given.ndim != ndim or (given.size and not np.can_cast(given.dtype, dtype, "same_kind")):
            return None
        with np.errstate(invalid="ignore"):
            array = given.astype(dtype, order="C")
        array.flags.writeable = False
        return array
    return value if type(value) is annotation else None


@dataclass(frozen=True, eq=False)
class Opaque(Part):
    """Python code in the place of a member that has no graph. Saving it fails with the `reason`."""

    function: Callable[[np.ndarray], np.ndarray]
    n_outputs: int
    reason: str

    def __post_init__(self) -> None:
        """Its fields never come from a file, so they need no check."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.function(rows)

    def output_width(self, width: int) -> int:
        return self.n_outputs
