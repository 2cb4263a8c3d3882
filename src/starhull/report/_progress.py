"""A progress bar that keeps out of redirected output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


def new_progress() -> Progress:
    """A bar on standard error that vanishes when it ends."""
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def progress_bar() -> Iterator[Callable[[Any], None]]:
    """Yield an `on_progress` callback that draws on standard error, if that is a terminal."""
    with new_progress() as progress:
        task = progress.add_task("Cross-validating", total=None)

        def advance(fit: Any) -> None:
            if fit.split is not None:
                stage = "Cross-validating" if fit.done < fit.total else "Mixing and refitting"
                # Completing the task would stop the clock while the members are refitted.
                progress.update(task, completed=fit.done, total=fit.total + 0.5, description=stage)

        yield advance
