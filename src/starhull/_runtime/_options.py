"""Naming an option in a message the way that the user would type it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_IN_COMMAND = ContextVar("in_command", default=False)


def option(keyword: str, value: Any = None) -> str:
    """Such as `--task regression` in the command, and `task='regression'` in Python.

    Examples
    --------
    >>> option("date_order", "dmy"), option("holdout")
    ("date_order='dmy'", '`holdout`')
    >>> with in_command():
    ...     option("date_order", "dmy"), option("log_target", True)
    ('--date-order dmy', '--log-target')
    """
    if not _IN_COMMAND.get():
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = f"--{keyword.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {value}"


@contextmanager
def in_command() -> Iterator[None]:
    """Inside this block, `option` names flags."""
    token = _IN_COMMAND.set(True)
    try:
        yield
    finally:
        _IN_COMMAND.reset(token)
