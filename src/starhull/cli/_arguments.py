"""The types and checks of arguments that several subcommands share."""

from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from starhull.losses import REGISTRY

TablePath = Annotated[Path, Parameter(allow_leading_hyphen=True)]  # - is standard input.
Output = Annotated[Path | None, Parameter(alias="-o")]
Force = Annotated[
    bool, Parameter(help="Replace an existing file of any kind. An input is never replaced.")
]
Verbatim = Annotated[
    bool, Parameter(help="Put no apostrophe before text that a spreadsheet would run as a formula.")
]
Confidence = Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))]
Amount = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=inf))]
POSITIVE = Parameter(validator=validators.Number(gt=0))


def _is_encoding(_: type, name: str | None) -> None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError):
        raise ValueError("Must be a known encoding, such as cp1252 or utf-16.") from None


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options of every command that reads a table.

    Parameters
    ----------
    sheet
        The sheet of an xlsx workbook, if several hold data.
    encoding
        The encoding of a text file that is not UTF-8, such as cp1252.
    decimal
        The decimal mark, a point or a comma, if the cells leave it open.
    date_order
        Day, month or year first, if the dates leave it open.
    missing
        A mark that stands for a blank, such as -200. Repeat for more.
    header
        The line or row that holds the headers, from 1. Default: it is found.
    """

    sheet: str | None = None
    encoding: Annotated[str | None, Parameter(validator=_is_encoding)] = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False)] = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)] = ()
    header: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None


DEFAULT_READING = ReadOptions()


def _is_count_or_any(_: type, text: str) -> None:
    if text != "any" and not (text.isdecimal() and int(text) > 0):
        raise ValueError("Must be a whole number from 1 up, or any.")


def _is_metric(_: type, name: str | None) -> None:
    from starhull.model import METRICS

    if name is not None and name not in METRICS:
        raise ValueError(f"Must be one of {', '.join(METRICS)}.")


def _is_loss(_: type, name: str | None, for_tables: bool = True) -> None:
    from starhull.losses import resolve_loss

    entries = [entry for entry in REGISTRY if entry.name and entry.for_tables >= for_tables]
    if name is None:
        return
    if name.partition(":")[0] not in (entry.name for entry in entries):
        names = (f"{e.name}:{e.parameter.upper()}" if e.parameter else e.name for e in entries)
        raise ValueError(f"Must be one of {', '.join(map(str, names))}.")
    resolve_loss(name)


def _is_fraction(_: type, value: float | None, example: float = 0.2) -> None:
    if value is not None and not 0 < value < 1:
        raise ValueError(f"Must be a fraction between 0 and 1, such as {example}.")


def _is_range(_: type, ends: tuple[float, float] | None) -> None:
    if ends is not None and not ends[0] < ends[1]:
        raise ValueError("Must be LOW HIGH, with LOW under HIGH.")


TargetRange = Annotated[tuple[float, float] | None, Parameter(validator=_is_range)]
CountOrAny = Annotated[str, Parameter(validator=_is_count_or_any)]
LossName = Annotated[str | None, Parameter(validator=_is_loss)]
AnyLossName = Annotated[str | None, Parameter(validator=partial(_is_loss, for_tables=False))]
MetricName = Annotated[str | None, Parameter(validator=_is_metric)]
Probability = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))]
Fraction = Annotated[float | None, Parameter(validator=_is_fraction)]
Level = Annotated[float | None, Parameter(validator=partial(_is_fraction, example=0.9))]
Jobs = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
