"""What starhull raises and warns. Every message names the cause and the remedy."""

import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

_IN_COMMAND = ContextVar("in_command", default=False)
# The flags that are not simply their keyword with hyphens.
FLAGS = {"n_jobs": "--jobs", "random_state": "--seed"}
# After a space, argparse would take such a value for another flag. It does not so take -200.
_LIKE_A_FLAG = re.compile(r"-(?!\d*\.?\d+$).")


class InputError(ValueError):
    """The data or an argument cannot be used as given."""


class UsageError(InputError):
    """A command's arguments are wrong, whatever its files hold. It exits with status 2."""


class ModelFileError(InputError):
    """A model cannot be written to, or read from, a model file."""


class StarhullWarning(UserWarning):
    """The job finished, but something in the result deserves a look."""


def counted(count: int, noun: str) -> str:
    """Such as '1 row' or '4,454 rows'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def first_few(words: Sequence[Any], limit: int | None, spell: Callable[[Any], str] = str) -> str:
    """Such as 'a, b and 3 more'."""
    shown = words[:limit]
    n_more = len(words) - len(shown)
    return ", ".join(map(spell, shown)) + (f" and {n_more:,} more" if n_more else "")


def listing(names: Sequence[Any]) -> str:
    """Quote the first few names, for a message."""
    return first_few(names, 8, lambda name: repr(str(name)[:40]))


def library_frames() -> list[FrameType]:
    """The calls inside starhull that led to the caller. The last is the one that the user made."""
    frames, frame = [], sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("starhull."):
        frames.append(frame)
        frame = frame.f_back
    return frames


def warn(message: str, category: type[Warning] = StarhullWarning) -> None:
    """Warns at the line of the nearest caller outside starhull."""
    warnings.warn(message, category, stacklevel=len(library_frames()) + 1)


def option(keyword: str, value: Any = None) -> str:
    """Such as `--task regression` in the command, and `task='regression'` in Python.

    The command repeats its flag for each value of a list.

    Examples
    --------
    >>> option("date_order", "dmy"), option("holdout")
    ("date_order='dmy'", '`holdout`')
    >>> with in_command():
    ...     option("date_order", "dmy"), option("log_target", True)
    ('--date-order dmy', '--log-target')
    """
    values = value if isinstance(value, list) else [value]
    if not _IN_COMMAND.get():
        given = values[0] if len(values) == 1 else values
        return f"`{keyword}`" if value is None else f"{keyword}={given!r}"
    flag = FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")
    if value is None or value is True:
        return flag
    texts = map(str, values)
    return " ".join(flag + ("=" if _LIKE_A_FLAG.match(t) else " ") + shlex.quote(t) for t in texts)


@contextmanager
def in_command() -> Iterator[None]:
    """Inside this block, `option` names flags."""
    token = _IN_COMMAND.set(True)
    try:
        yield
    finally:
        _IN_COMMAND.reset(token)
