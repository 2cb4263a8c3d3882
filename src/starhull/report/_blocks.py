"""The blocks that every report is made of. `_terminal` and templates/blocks.html draw them.

Blocks hold users' text as it is, and each renderer escapes it. A paragraph with no text and a
section with no blocks are not drawn.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from starhull._runtime import counted

Tone = Literal["plain", "strong", "good", "doubt", "alarm", "aside", "command"]


class Heading(NamedTuple):
    text: str
    tone: Tone = "strong"


class Paragraph(NamedTuple):
    """`lead` is a few words that open it in bold."""

    text: str
    tone: Tone = "plain"
    lead: str = ""


class Answer(NamedTuple):
    """A question, its answer in a few words, and the reason in sentences."""

    question: str
    answer: str
    reason: str
    tone: Tone = "plain"


class Facts(NamedTuple):
    """The lines of text that go with each label. A label with none is left out."""

    lines: Mapping[str, Sequence[str]]


class Cell(str):
    """A table's figure, with smaller words `under` it. A page also draws a `bar`, from 0 to 1."""

    under: str
    bar: float | None

    def __new__(cls, text: str, under: str = "", bar: float | None = None) -> "Cell":
        cell = super().__new__(cls, text)
        cell.under, cell.bar = under, bar
        return cell


class Table(NamedTuple):
    """The first column holds names, and the others figures unless it `is_text`.

    The rows whose first cell is in `strong` stand out. A page also shows the `caption`, and on a
    narrow screen it hides the `minor` columns.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    strong: Collection[str] = ()
    minor: Collection[str] = ()
    caption: str = ""
    is_text: bool = False


class Details(NamedTuple):
    """A table that a page unfolds on a click. Unless it `is_open`, a terminal only names it."""

    summary: str
    table: Table
    is_open: bool = False


class Shares(NamedTuple):
    """A mixture's weights as a bar, with a remark beside its legend. Only a page shows it."""

    weights: Mapping[str, float]
    remark: str


class Figure(NamedTuple):
    """A plot, which only a page shows. If it has no `svg`, the caption says why."""

    title: str
    caption: str
    svg: str = ""


class Section(NamedTuple):
    """On a page, a card with a title. On a terminal, blocks that follow a blank line."""

    title: str
    blocks: Sequence["Block"]
    layout: Literal["opening", "full", "wide", "half", "narrow"] = "full"


Block = Heading | Paragraph | Answer | Facts | Table | Details | Shares | Figure | Section


def fold(table: Table, n_shown: int, noun: str) -> list[Block]:
    """The table's first rows and its strong ones, and then the others as details."""
    shown = [row for i, row in enumerate(table.rows) if i < n_shown or row[0] in table.strong]
    others = [row for row in table.rows[n_shown:] if row[0] not in table.strong]
    if len(others) <= 2:  # They take no more room than the line that would name them.
        return [table]
    rest = Details(counted(len(others), f"more {noun}"), table._replace(rows=others, caption=""))
    return [table._replace(rows=shown), rest]
