"""The types and checks of arguments that several subcommands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter, Token, validators

from starhull.losses import REGISTRY
from starhull.tables import ReadOptions

TablePath = Annotated[Path, Parameter(allow_leading_hyphen=True)]  # - is standard input.
Output = Annotated[Path | None, Parameter(alias="-o")]
Force = Annotated[
    bool, Parameter(help="Replace an existing file of any kind. An input is never replaced.")
]
Verbatim = Annotated[
    bool, Parameter(help="Put no apostrophe before text that a spreadsheet would run as a formula.")
]
ModelPath = Annotated[Path, Parameter(help="A file that fit saved.")]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]
Report = Annotated[Path | None, Parameter(help="An HTML page to write, with a verdict and plots.")]
Against = Annotated[
    Path | None, Parameter(help="Another model file, such as last month's, to compare with.")
]
Confidence = Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))]
Amount = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=inf))]
POSITIVE = Parameter(validator=validators.Number(gt=0))


_READING = Parameter(group=Group("Reading the table", sort_key=100))  # It comes last.


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ReadFlags(ReadOptions):
    sheet: Annotated[str | None, _READING] = None
    encoding: Annotated[str | None, _READING] = None
    decimal: Annotated[str | None, _READING] = None
    date_order: Annotated[str | None, _READING] = None
    missing: Annotated[tuple[str, ...], _READING, Parameter(allow_leading_hyphen=True)] = ()
    header: Annotated[int | None, _READING] = None


DEFAULT_READING = ReadFlags()


def _read_count_or_any(_: type, tokens: Sequence[Token]) -> int | None:
    text = tokens[0].value
    if text != "any" and not (text.isdecimal() and int(text) > 0):
        raise ValueError("Must be a whole number from 1 up, or any.")
    return None if text == "any" else int(text)


def _is_metric(_: type, name: str | None) -> None:
    from starhull.model import METRICS

    if name is not None and name not in METRICS:
        raise ValueError(f"Must be one of {', '.join(METRICS)}.")


def _is_loss(_: type, name: str | None, for_tables: bool = True) -> None:
    from starhull.losses import resolve_loss

    entries = [entry for entry in REGISTRY if entry.name and (entry.for_tables or not for_tables)]
    if name is None:
        return
    if name.partition(":")[0] not in (entry.name for entry in entries):
        names = (f"{e.name}:{e.parameter.upper()}" if e.parameter else e.name for e in entries)
        raise ValueError(f"Must be one of {', '.join(map(str, names))}.")
    resolve_loss(name)


def _is_level(_: type, share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise ValueError("Must be a fraction between 0 and 1, such as 0.9.")


MaxModels = Annotated[int | None, Parameter(converter=_read_count_or_any)]
LossName = Annotated[str | None, Parameter(validator=_is_loss)]
AnyLossName = Annotated[str | None, Parameter(validator=partial(_is_loss, for_tables=False))]
MetricName = Annotated[str | None, Parameter(validator=_is_metric)]
Probability = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))]
Level = Annotated[float | None, Parameter(validator=_is_level)]
Jobs = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
