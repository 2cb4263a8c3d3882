"""Keeps users' text from acting on a terminal."""

import io
import re
import sys
from typing import TextIO

# Control characters but tab and line feed, marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)


def defuse(text: str) -> str:
    """`text` with whatever a terminal would obey written out as an escape."""
    return _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], text)


def one_line(text: str) -> str:
    """`text`, defused and on a single line."""
    return defuse(re.sub(r"[\t\r\n]+", " ", text))


def standard_output() -> TextIO:
    """Standard output for data: defused on a terminal, and exact in a file or a pipe."""
    return _Defusing() if sys.stdout.isatty() else sys.stdout


class _Defusing(io.StringIO):
    def write(self, text: str) -> int:
        return sys.stdout.write(defuse(text))


def counted(count: int, noun: str) -> str:
    """Such as '1 row' or '4,454 rows'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
