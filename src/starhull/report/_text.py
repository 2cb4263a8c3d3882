"""Numbers as words, and users' text in a form that cannot act on a terminal."""

import io
import json
import re
import sys
from typing import Any, TextIO

# Control characters but tab and line feed, marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_NAME_LENGTH = 40


def _escape(text: str) -> str:
    """`text` with whatever a terminal would obey written out as an escape."""
    return _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], text)


def one_line(text: str) -> str:
    """`text`, escaped and on a single line."""
    return _escape(re.sub(r"[\t\r\n]+", " ", text))


def standard_output() -> TextIO:
    """Standard output for data: escaped on a terminal, and exact UTF-8 in a file or a pipe."""
    if sys.stdout.isatty():
        return _EscapingOutput()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    return sys.stdout


class _EscapingOutput(io.StringIO):
    def write(self, text: str) -> int:
        return sys.stdout.write(_escape(text))


def print_object(document: dict[str, Any]) -> None:
    """One JSON object in ASCII, so that no name in it can act on a terminal."""
    print(json.dumps(document, indent=2, allow_nan=False))


def brief(name: str) -> str:
    """A user's name, short enough for a sentence."""
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"


def capital(words: str) -> str:
    return words[:1].upper() + words[1:]


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.5g}"


def share(weight: float) -> str:
    """A weight as a percentage that never rounds a member away."""
    if 0 < weight < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= weight < 1 else f"{weight:.0%}"
