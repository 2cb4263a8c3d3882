"""Parts, which are frozen functions from one float matrix to another, and their evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args, get_origin

import numpy as np

from starhull._runtime import ModelFileError, Pool, raise_if_late, single_threaded_blas

# A field's annotation gives its dtype and its number of dimensions.
Vector = Annotated[np.ndarray, np.float64, 1]
Matrix = Annotated[np.ndarray, np.float64, 2]
Cube = Annotated[np.ndarray, np.float64, 3]
Indices = Annotated[np.ndarray, np.int32, 1]
IndexMatrix = Annotated[np.ndarray, np.int32, 2]
Flags = Annotated[np.ndarray, np.bool_, 1]
FlagCube = Annotated[np.ndarray, np.bool_, 3]

_MAX_ROWS_PER_TASK, _MIN_TASKS = 4096, 4

# Rows hold floats, so a text is given by its position. These are the texts of the present rows.
TEXTS: ContextVar[Sequence[str]] = ContextVar("texts", default=())


@contextmanager
def reading_texts(texts: Sequence[str]) -> Iterator[None]:
    token = TEXTS.set(texts)
    try:
        yield
    finally:
        TEXTS.reset(token)


class RowsWithTexts(np.ndarray):
    """A float matrix, some of whose columns hold positions in `texts`."""

    texts: Sequence[str] = ()

    def __array_finalize__(self, source: Any) -> None:
        self.texts = getattr(source, "texts", ())


def with_texts(rows: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    if not texts:
        return rows
    view = rows.view(RowsWithTexts)
    view.texts = texts
    return view


def texts_of(X: Any) -> Sequence[str]:
    """The type is asked, since a frame would offer a column of that name."""
    return X.texts if hasattr(type(X), "texts") else ()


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
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = _conform(getattr(self, field.name), field.type)
            self.require(value is not None, f"'{field.name}' has the wrong type")
            object.__setattr__(self, field.name, value)

    @abstractmethod
    def __call__(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def output_width(self, width: int) -> int:
        """Check that this part is valid for rows of `width` columns, and count those it returns."""

    def peak_width(self, width: int) -> int:
        """The most columns held on the way, which sets how many rows go through at a time."""
        return max(width, self.output_width(width))

    @property
    def dense_width(self) -> int | None:
        """For plain arithmetic on whole rows, the columns that it makes, or 0 if it keeps them."""
        return None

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


class Evaluator:
    """Applies a part in blocks of rows, so that memory stays flat. It checks the part once.

    With `in_threads`, a long input is shared among the cores, unless the part holds Python code.
    """

    def __init__(
        self, part: Part, width: int, block_cells: int = 2**19, *, in_threads: bool = False
    ) -> None:
        self._part, self.n_outputs = part, part.output_width(width)
        self.peak_width = part.peak_width(width)
        self._block_rows = max(1, block_cells // self.peak_width)
        self._in_threads = in_threads and not any(isinstance(p, Opaque) for p in parts_of(part))
        if in_threads:
            self._block_rows = min(self._block_rows, _MAX_ROWS_PER_TASK)

    def __call__(
        self, X: Any, as_dense: Callable[[Any], np.ndarray] = np.asarray, dtype: type = np.float64
    ) -> np.ndarray:
        """`X` has a shape and slices by row, and `as_dense` turns a slice into a float64 matrix."""
        output: np.ndarray = np.empty((X.shape[0], self.n_outputs), dtype)
        starts = range(0, len(output), self._block_rows)

        def fill(start: int) -> None:
            raise_if_late()
            block = slice(start, start + self._block_rows)
            output[block] = self._part(as_dense(X[block]))

        with reading_texts(texts_of(X)), np.errstate(all="ignore"):
            if (
                self._in_threads
                and len(starts) >= _MIN_TASKS
                and type(X) in (np.ndarray, RowsWithTexts)
            ):
                with single_threaded_blas(), Pool() as pool:
                    pool.map(fill, starts)
            else:
                for start in starts:
                    fill(start)
        return output


def apply_part(part: Part, X: Any, dtype: type = np.float64) -> np.ndarray:
    return Evaluator(part, X.shape[1])(X, dtype=dtype)


def as_prediction(output: np.ndarray) -> np.ndarray:
    """A graph's output as a loss takes it: with two classes, only the second's probability."""
    return output if output.shape[1] > 2 else np.ascontiguousarray(output[:, -1])
