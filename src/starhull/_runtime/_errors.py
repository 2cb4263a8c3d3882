"""What starhull raises and warns. Every message names the cause and the remedy."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any


class InputError(ValueError):
    """The data or an argument cannot be used as given."""


class ModelFileError(InputError):
    """A model cannot be written to, or read from, a model file."""


class StarhullWarning(UserWarning):
    """The job finished, but something in the result deserves a look."""


def listing(names: Sequence[Any]) -> str:
    """Quote the first few names, for a message."""
    shown = ", ".join(repr(str(name)[:40]) for name in names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8:,} more"


def warn(message: str, category: type[Warning] = StarhullWarning) -> None:
    """Warns at the line of the nearest caller outside starhull."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("starhull."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
