"""A fit's progress in words, and a line that shows them in a notebook."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from math import inf
from typing import Any

from starhull._runtime import counted, now

_SECONDS_BETWEEN_UPDATES = 0.2  # A notebook drops the messages of a kernel that sends too many.


def progress_words(stage: str) -> Callable[[Any], str]:
    """Returns a function that is given each `Progress`, and says how far the work has come.

    It counts up, with no total: how many fits there will be depends on how the first ones do.
    """
    fits: Counter[str] = Counter()

    def describe(fit: Any) -> str:
        if fit.split is None:
            return f"Refitting on all rows: {fit.name} is done"
        fits[fit.name] += 1
        done = f"{counted(fits.total(), 'fit')} of {counted(len(fits), 'candidate')}"
        return f"{stage}: {done} so far, last {fit.name}"

    return describe


@contextmanager
def notebook_progress(stage: str = "Cross-validating") -> Iterator[Callable[[Any], None] | None]:
    """Yields an `on_progress` callback if this is a notebook's kernel, and otherwise None."""
    ipython = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        yield None
        return
    line = ipython.display.DisplayHandle()
    describe, start, updated = progress_words(stage), now(), -inf

    def show(words: str) -> dict[str, str]:
        return {"text/html": f"<progress></progress> {escape(words)}", "text/plain": words}

    def advance(fit: Any) -> None:
        nonlocal updated
        words = describe(fit)
        if now() - updated > _SECONDS_BETWEEN_UPDATES:
            updated = now()
            line.update(show(f"{words} ({updated - start:,.0f} s)"), raw=True)

    line.display(show(stage), raw=True)
    try:
        yield advance
    finally:
        line.update({"text/html": "", "text/plain": ""}, raw=True)
