"""The options for reading a table, and headers as users name them. This loads no NumPy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Annotated, Any

from starhull._runtime import Check, Checked, one_of, whole_number

# Marks an option that a model file does not store: it holds code or rows, or is private.
NOT_STORED = {"is_stored": False}


def as_header(name: Any) -> Any:
    """A frame's header may be a number. Tables know it by its text."""
    return str(name) if isinstance(name, Real) and not isinstance(name, bool) else name


def as_headers(names: Any) -> list[str]:
    """The distinct headers in an option that takes none, one or several."""
    several = [names] if isinstance(names, str | Real) else () if names is None else names
    return list(dict.fromkeys(map(as_header, several)))


def _read_encoding(name: str) -> str | None:
    try:
        "a".encode(name)
    except LookupError:
        return None
    return name


def _read_marks(missing: Any) -> tuple[str, ...] | None:
    """Each as a text file would hold it."""
    is_several = isinstance(missing, Iterable) and not isinstance(missing, str)
    marks = list(missing) if is_several else [] if missing is None else [missing]
    if isinstance(missing, dict) or not all(isinstance(mark, str | Real) for mark in marks):
        return None
    texts = (str(mark).lower() if isinstance(mark, bool) else str(mark) for mark in marks)
    return tuple(dict.fromkeys(map(str.strip, texts)))


_ENCODING = Check("a known encoding, such as cp1252 or utf-16", _read_encoding)
_MARKS = Check(
    "a mark that stands for a blank in every column, such as '?' or -200, or a list of them",
    _read_marks,
)
_LINE = whole_number(1, expected="the number of a line, from 1")


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Checked):
    """How to read a table, where the file leaves that open.

    Parameters
    ----------
    sheet : str, optional
        The sheet of an xlsx workbook, if several hold data.
    encoding : str, optional
        The encoding of a text file that is not UTF-8, such as cp1252.
    decimal : {".", ","}, optional
        The decimal mark, a point or a comma, if the cells leave it open.
    date_order : {"dmy", "mdy", "ymd"}, optional
        Whether the day, the month or the year comes first, if the dates leave it open: dmy, mdy or
        ymd.
    missing : str or sequence of str
        Marks that stand for a blank in every column, such as -200 or "?". A model keeps them. If
        the target seems to use such a code, the fit stops: name it here, or give "" if it is real.
    header : int, optional
        The line or row of a file that holds the headers, from 1. By default it is found.
    """

    sheet: str | None = field(default=None, metadata=NOT_STORED)
    encoding: Annotated[str | None, _ENCODING] = None
    decimal: Annotated[str | None, one_of(".", ",")] = None
    date_order: Annotated[str | None, one_of("dmy", "mdy", "ymd")] = None
    missing: Annotated[Sequence[str], _MARKS] = ()
    header: Annotated[int | None, _LINE] = None

    @property
    def reading(self) -> dict[str, Any]:
        """These options alone, as keywords."""
        return {field.name: getattr(self, field.name) for field in fields(ReadOptions)}
