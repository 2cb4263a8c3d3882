"""Progress bars that keep out of redirected output."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from starhull.report._text import counted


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
def progress_bar() -> Iterator[Callable[[Any], None]]:
    """Yield an `on_progress` callback that draws on standard error, if that is a terminal.

    It counts up, with no total: how many fits there will be depends on how the first ones do.
    """
    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with _transient_progress(*columns) as progress:
        task = progress.add_task("Cross-validating", total=None)
        fits: Counter[str] = Counter()

        def advance(fit: Any) -> None:
            if fit.split is None:
                words = f"Refitting on all rows: {fit.name} is done"
            else:
                fits[fit.name] += 1
                done = f"{counted(fits.total(), 'fit')} of {counted(len(fits), 'candidate')}"
                words = f"Cross-validating: {done} so far, last {fit.name}"
            progress.update(task, description=words)

        yield advance


def _transient_progress(*columns: Any) -> Progress:
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
