"""The model on a terminal. Users' words go in as `Text`, which rich never reads as markup."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from starhull.model import CandidateScore, Status, Summary, metric_label
from starhull.report._text import capital, counted, number, one_line
from starhull.report._verdict import (
    how_much_it_helps,
    is_of_use,
    leak_verdict,
    loss_words,
    on_other_rows,
    share,
    time_to_predict,
    what_it_costs,
    what_to_ship,
)
from starhull.tables import Schema

_NAMES_SHOWN = 100
_FAMILIAR = (
    "rmse",
    "mae",
    "r2",
    "d2",
    "coverage",
    "roc_auc",
    "accuracy",
    "precision",
    "recall",
    "cost",
)


def print_line(text: str) -> None:
    """One line that the terminal wraps, so that a path in it can be copied whole."""
    Console().print(Text(one_line(text)), soft_wrap=True)


def print_task(schema: Schema, n_rows: int, notes: Sequence[str], *, brief: bool) -> None:
    """What is predicted, and how each column was read. `brief` cuts long lists short."""
    limit = _NAMES_SHOWN if brief else None
    say(f"Predicting {schema.target} from {counted(n_rows, 'row')}.", "bold")
    groups = {
        "Classes": [str(label) for label in schema.classes or ()],
        "Numbers": [f.name for f in schema.features if f.is_number and not f.is_exposure],
        "Dates": [f.name for f in schema.features if f.is_date and f.part is None],
        "Categories": [
            f"{feature.name} ({len(feature.categories):,})"
            for feature in schema.features
            if feature.categories is not None and feature.part is None
        ],
        "Text": [f.name for f in schema.features if f.is_text],
    }
    for role in ("exposure", "weight", "group", "left out"):
        groups[role.capitalize()] = [c.name for c in schema.columns if c.role == role]
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for title, names in groups.items():
        if names:
            grid.add_row(title, Text(one_line(_listed(names, limit))))
    for position, note in enumerate(notes):
        grid.add_row("" if position else "Notes", Text(one_line(note)))
    print_table(grid)


def print_result(summary: Summary) -> None:
    """The leaderboard, the scores and, last so that it stays on the screen, the verdict."""
    _show(_leaderboard(summary))
    for line in summary.leaderboard:
        if line.failure is not None and not line.was_stopped:
            say(f"{line.name} failed: {line.failure}", "dim")
    stopped = [line for line in summary.leaderboard if line.was_stopped]
    for reason in dict.fromkeys(line.failure for line in stopped):
        names = ", ".join(line.name for line in stopped if line.failure == reason)
        say(f"{names}: {reason}", "dim")
    print()
    print_scores(summary)
    if cost := what_it_costs(summary):
        say(cost)
    if both := on_other_rows(summary):
        say(both)
    if verdict := leak_verdict(summary):
        say(verdict, "bold yellow")
        for warning in summary.warnings:
            say(warning)
        return
    if is_of_use(summary):
        say(what_to_ship(summary), "bold green")
    say(how_much_it_helps(summary), "" if summary.beats_constant else "bold yellow")


def _leaderboard(summary: Summary) -> Table:
    table = new_table("Candidate", heading(summary), "Weight", "Fit", "Predict")
    for line in summary.leaderboard:
        table.add_row(
            Text(one_line(line.name)),
            _loss_or_status(line),
            share(line.weight) if line.weight else "",
            f"{line.fit_seconds:.2f} s",
            time_to_predict(line, summary),
            style="bold" if line.weight else None,
        )
    return table


def _loss_or_status(line: CandidateScore) -> str:
    if line.loss is not None:
        return number(line.loss)
    if line.status in (Status.UNSUPPORTED_LOSS, Status.NOT_MONOTONE):
        return "skipped"
    return "stopped" if line.was_stopped else "failed"


def familiar_scores(summary: Summary) -> list[tuple[str, ...]]:
    """The scores that people know, and the user's own metric, as `metric_rows` gives them."""
    own = "rmsle" if summary.loss == "rmsle" else None
    names = [name for name in summary.metrics if name in (*_FAMILIAR, summary.metric, own)]
    return metric_rows(
        names, summary.metrics, summary.single_metrics, of_class=summary.metrics_class
    )


def print_scores(summary: Summary) -> None:
    """The table of losses, and then the table of metrics."""
    splits = "one split" if summary.n_folds == 1 else f"{summary.n_folds} folds"
    table = new_table(f"{heading(summary)}, {splits}", "Honest", "Optimistic")
    rows: list[tuple[Any, ...]] = [
        ("Mixture", summary.honest_loss, summary.selection_loss),
        ("Best single model", summary.honest_single_loss, summary.leaderboard[0].loss),
        ("Constant", summary.constant_loss, None),
    ]
    for name, *losses in rows:
        table.add_row(name, *("" if loss is None else number(loss) for loss in losses))
    print_table(table)
    if scores := familiar_scores(summary):
        table = new_table("Honest scores", "Mixture", "Best single")
        for name, *cells in scores:
            table.add_row(Text(name), *cells)
        print_table(table)


def metric_rows(
    names: list[str], *columns: Mapping[str, float | None], of_class: str | None = None
) -> list[tuple[str, ...]]:
    """Each metric's label, and its value in each of the columns."""
    return [
        (
            one_line(metric_label(name, of_class)),
            *("undefined" if (v := column.get(name)) is None else number(v) for column in columns),
        )
        for name in names
    ]


def new_table(first: str, *numeric: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(Text(first), overflow="fold")
    for title in numeric:
        table.add_column(Text(title), justify="right", no_wrap=True)
    return table


def print_cells(cells: list[list[str]]) -> None:
    """A table whose first line is its header."""
    table = new_table(*cells[0])
    for line in cells[1:]:
        table.add_row(*map(Text, line))
    print_table(table)


def heading(summary: Summary) -> str:
    return capital(one_line(loss_words(summary)))


def _listed(names: list[str], limit: int | None) -> str:
    shown = names[:limit]
    rest = len(names) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def say(text: str, style: str = "") -> None:
    _show(Text(one_line(text), style=style))


def print_table(table: Table) -> None:
    _show(table)
    print()


def _show(block: Table | Text) -> None:
    """Print without the spaces that rich leaves at the ends of lines."""
    console = Console()
    for segments in console.render_lines(block, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
