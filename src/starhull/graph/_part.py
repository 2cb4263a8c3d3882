"""Parts, which are frozen functions from one float matrix to another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args, get_origin

import numpy as np

from starhull._runtime import InputError, ModelFileError

# A field's annotation gives its dtype and its number of dimensions.
Vector = Annotated[np.ndarray, np.float64, 1]
Matrix = Annotated[np.ndarray, np.float64, 2]
Cube = Annotated[np.ndarray, np.float64, 3]
Indices = Annotated[np.ndarray, np.int32, 1]
IndexMatrix = Annotated[np.ndarray, np.int32, 2]
Flags = Annotated[np.ndarray, np.bool_, 1]
FlagCube = Annotated[np.ndarray, np.bool_, 3]

# Every back end implements these. All give NaN for NaN, except `is_missing` and `fill`.
UNARY: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "abs": np.abs,
    "asinh": np.arcsinh,
    "exp": np.exp,
    "expm1": np.expm1,
    "float32": lambda x: x.astype(np.float32).astype(np.float64),
    "floor": np.floor,
    "is_missing": lambda x: np.isnan(x).astype(np.float64),
    "log": np.log,
    "log1p": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "reciprocal": np.reciprocal,
    "round": np.rint,
    "sqrt": np.sqrt,
    "square": np.square,
    "trunc": np.trunc,
}
BINARY: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "fill": lambda x, y: np.where(np.isnan(x), y, x),
    "at_least": lambda x, y: np.where(x >= y, x, np.nan),
    "at_most": lambda x, y: np.where(x <= y, x, np.nan),
}


class Operations:
    """What parts are made of. These compute in NumPy, on a matrix with the columns last.

    Lowering overrides them to record each operation, on a vector with a slot for each column.
    """

    def run(self, part: "Part", x: np.ndarray) -> np.ndarray:
        return part(x)

    def primitive(self, part: "Part", x: np.ndarray) -> np.ndarray:
        """As `run`, for a part that is not to be taken apart."""
        return part(x)

    def unary(self, operation: str, x: np.ndarray) -> np.ndarray:
        return UNARY[operation](x)

    def pairwise(self, operation: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return BINARY[operation](left, right)

    def with_constants(self, operation: str, x: np.ndarray, constants: Any) -> np.ndarray:
        return BINARY[operation](x, constants)

    def refuse_nan(self, x: np.ndarray) -> None:
        if np.isnan(x).any():
            raise InputError("The model refuses a row.")


_IN_NUMPY = Operations()
STORED_PARTS: dict[str, type["Part"]] = {}  # By tag.


class InvalidModel(ModelFileError):
    """Says in a clause what is wrong with a model. Whoever reads or builds it adds the remedy."""


class UnknownName(InvalidModel):
    """A part or a function that this release does not have, though a later one may."""


@dataclass_transform(frozen_default=True, eq_default=False)
class Part(ABC):
    """Maps float64 rows of shape (n, width) to float64 rows, and leaves its input unchanged.

    Every subclass is made a frozen dataclass. It holds arrays, scalars and tuples of parts, which
    is all that the model file needs to know. Its fields' types are checked when it is built, and
    their values by `output_width`, which must succeed before the part is called.

    Only a class with a `tag` can come out of a file. A tag, and its part's fields and their
    meaning, are fixed for ever. A new behaviour is a new part or function, which an older release
    refuses by name.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, tag: str = "") -> None:
        dataclass(frozen=True, eq=False)(cls)
        if tag:
            STORED_PARTS[tag] = cls

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _conform(getattr(self, field.name), field.type)
            self.require(value is not None, f"'{field.name}' has the wrong type")
            object.__setattr__(self, field.name, value)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """A primitive defines this. Another part may, where NumPy has a quicker way."""
        return self.compute(rows, _IN_NUMPY)

    def compute(self, x: np.ndarray, ops: Operations) -> np.ndarray:
        """The part in terms of simpler ones, which serves both NumPy and lowering."""
        return ops.primitive(self, x)

    @abstractmethod
    def output_width(self, width: int) -> int:
        """Check that this part is valid for rows of `width` columns, and count those it returns."""

    def peak_width(self, width: int) -> int:
        """The most columns held on the way, which sets how many rows go through at a time."""
        return max(width, self.output_width(width))

    def warm_up(self) -> None:  # noqa: B027
        """Load this part's own kernels, if it has any."""

    def require(self, holds: Any, fault: str = "its arrays do not fit each other") -> None:
        if not holds:
            raise InvalidModel(f"in {type(self).__name__}, {fault}")


def parts_of(part: Part) -> Iterator[Part]:
    """The part, and all those inside it."""
    yield part
    for value in (getattr(part, field.name) for field in fields(part)):
        for inner in value if isinstance(value, tuple) else [value]:
            if isinstance(inner, Part):
                yield from parts_of(inner)


def within(values: np.ndarray, low: int, high: int) -> bool:
    """Whether every value is in [low, high)."""
    return values.size == 0 or (low <= values.min() and values.max() < high)


def positions_by_key(keys: np.ndarray, n_keys: int | None = None) -> list[np.ndarray]:
    """The positions that hold each distinct key, in order. With `n_keys`, each key from 0."""
    order = np.argsort(keys, kind="stable")
    listed = np.unique(keys) if n_keys is None else np.arange(n_keys)
    return np.split(order, keys[order].searchsorted(listed))[1:]


def _conform(value: Any, annotation: Any) -> Any:
    """The value as its annotation describes it, or None where it is something else."""
    if get_origin(annotation) is tuple:
        holds_parts = isinstance(value, list | tuple) and all(isinstance(v, Part) for v in value)
        return tuple(value) if holds_parts else None
    if get_origin(annotation) is Annotated:
        _, dtype, ndim = get_args(annotation)
        array = np.asarray(value)
        if array.ndim != ndim or (array.size and not np.can_cast(array.dtype, dtype, "same_kind")):
            return None
        with np.errstate(invalid="ignore"):
            array = array.astype(dtype, order="C")
        array.flags.writeable = False
        return array
    if annotation is Part:
        return value if isinstance(value, Part) else None
    return value if type(value) is annotation else None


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


class Elementwise(Part):
    """One operation on each column. Like `Gather`, it is a primitive that no file holds.

    The second operands of a binary one are the `constants` or, with none, the second half of the
    columns.
    """

    operation: str
    constants: Vector

    @property
    def is_pairwise(self) -> bool:
        return self.operation in BINARY and not len(self.constants)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.operation in UNARY:
            return UNARY[self.operation](rows)
        operands = np.hsplit(rows, 2) if self.is_pairwise else (rows, self.constants)
        return BINARY[self.operation](*operands)

    def output_width(self, width: int) -> int:
        return width // 2 if self.is_pairwise else width


class Gather(Part):
    """Row i of `table` for the whole number `first` + i.

    The last row is for NaN, and the one before it for every other value.
    """

    first: int
    table: Matrix

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values, count = rows[:, 0], len(self.table) - 2
        is_listed = (values >= self.first) & (values < self.first + count)
        is_listed &= values == np.floor(values)
        positions = np.where(is_listed, values - self.first, count + np.isnan(values))
        return self.table.take(positions.astype(np.intp), axis=0)

    def output_width(self, width: int) -> int:
        return self.table.shape[1]
