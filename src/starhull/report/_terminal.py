"""Blocks and progress bars on a terminal. Users' words go in as `Text`, and never as markup."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.text import Text

from starhull._runtime import option
from starhull.fitting import progress_words
from starhull.report._blocks import (
    Answer,
    Block,
    Details,
    Facts,
    Heading,
    Paragraph,
    Section,
    Table,
    Tone,
)
from starhull.report._text import capital, one_line

_STYLES: dict[Tone, str] = {
    "plain": "",
    "strong": "bold",
    "good": "bold green",
    "doubt": "bold yellow",
    "alarm": "bold red",
    "aside": "dim",
    "command": "bold",
}
_GAP = Text()
_MIN_NAME_WIDTH = 12  # A table runs past the edge before it folds its names any narrower.


def print_line(text: str) -> None:
    """One line that the terminal wraps, so that a path in it can be copied whole."""
    Console().print(_text(text), soft_wrap=True)


def print_blocks(blocks: Iterable[Block]) -> None:
    console = Console()
    for line in _lines(blocks, console):
        console.print(line, soft_wrap=True)


def count_lines(blocks: Iterable[Block]) -> int:
    """That `print_blocks` would print. The terminal may wrap a command, which counts once."""
    return sum(1 for _ in _lines(blocks, Console()))


def _lines(blocks: Iterable[Block], console: Console) -> Iterator[Text]:
    """Tables and sections are set apart by one blank line, and no line ends in a space."""
    follows_gap = True
    for part in _parts(blocks, console.width):
        if part is _GAP and follows_gap:
            continue
        follows_gap = part is _GAP
        if isinstance(part, Text) and part.no_wrap:  # The terminal wraps it, so it can be pasted.
            yield part
            continue
        options = console.options.update_width(getattr(part, "width", None) or console.width)
        for segments in console.render_lines(part, options, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            yield line


def _parts(blocks: Iterable[Block], width: int) -> Iterator[Text | rich.table.Table]:
    for block in blocks:
        match block:
            case Heading(text, tone):
                yield _text(text, tone)
            case Paragraph(text, tone, lead) if text:
                yield _text(f"{lead} {text}".lstrip(), tone)
            case Answer(question, answer, reason, tone):
                yield _text(f"{question}: {answer.lower()}. {capital(reason)}", tone)
            case Facts() if any(block.lines.values()):
                yield from (_grid(block), _GAP)
            case (Table() as table) | Details(table=table, is_open=True):
                yield from (_GAP, _table(table, width), _GAP)
            case Details(summary):
                yield from (_text(f"And {summary}, which {option('json')} lists.", "aside"), _GAP)
            case Section() if block.blocks:
                yield from (_GAP, *_parts(block.blocks, width))


def _text(text: str, tone: Tone = "plain") -> Text:
    return Text(one_line(text), _STYLES[tone], no_wrap=True if tone == "command" else None)


def _cell(cell: str) -> Text:
    under = getattr(cell, "under", "")
    return Text("\n").join([_text(cell), _text(under, "aside")]) if under else _text(cell)


def _cell_width(cell: str) -> int:
    return max(map(cell_len, _cell(cell).plain.split("\n")))


def _grid(facts: Facts) -> rich.table.Table:
    grid = rich.table.Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, lines in facts.lines.items():
        for index, line in enumerate(lines):
            grid.add_row(_text("" if index else label, "aside"), _text(line))
    return grid


def _table(table: Table, width: int) -> rich.table.Table:
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    drawn.add_column(_text(table.header[0]), overflow="fold")
    for title in table.header[1:]:
        drawn.add_column(_text(title), justify="left" if table.is_text else "right", no_wrap=True)
    for row in table.rows:
        drawn.add_row(*map(_cell, row), style="bold" if row[0] in table.strong else None)
    columns = zip(table.header, *table.rows, strict=True)
    names, *figures = (max(map(_cell_width, column)) for column in columns)
    # Columns are three spaces apart or, where room is short, two.
    if names + sum(figures) + 3 * len(figures) > width:
        drawn.padding, beside_names = (0, 0, 0, 1), sum(figures) + 2 * len(figures)
        if min(names, _MIN_NAME_WIDTH) + beside_names > width:
            drawn.width = names + beside_names
    return drawn


@contextmanager
def file_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback for a stage's name, the files done and their total."""
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with _transient_progress(*columns) as progress:
        task = progress.add_task("Reading", total=None)
        # Completing the task would stop the clock between the stages.
        yield lambda stage, done, total: progress.update(
            task, description=stage, completed=done, total=total + 0.5
        )


@contextmanager
def progress_bar(stage: str = "Cross-validating") -> Iterator[Callable[[Any], None]]:
    """Yield an `on_progress` callback that draws on standard error, if that is a terminal."""
    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with _transient_progress(*columns) as progress:
        task, describe = progress.add_task(stage, total=None), progress_words(stage)
        yield lambda fit: progress.update(task, description=describe(fit))


def _transient_progress(*columns: Any) -> Progress:
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
