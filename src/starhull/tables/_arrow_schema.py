"""What Parquet's own types omit: units of durations, names of zones, and categoricals.

Writers keep these in Arrow's schema, a FlatBuffer in the file's metadata. DuckDB ignores it, and
pyarrow is too slow to import for a few fields. Their numbers are those of Arrow's Schema.fbs.
"""

import base64
import json
import struct
from collections.abc import Iterator

from starhull.tables._stored import Declared

_TIMESTAMP, _DURATION = 10, 18
_UNITS = ("s", "ms", "us", "ns")
_PERIODS = {"M": "M", "D": "D", "Y-DEC": "Y", "A-DEC": "Y", "h": "h", "min": "m", "s": "s"}


class _Record:
    """A FlatBuffer's table."""

    def __init__(self, buffer: bytes, pointer: int) -> None:
        self._buffer = buffer
        self._start = pointer + self._unpack("<I", pointer)

    def number(self, field: int, code: str, default: int) -> int:
        return self._unpack(code, at) if (at := self._find(field)) else default

    def record(self, field: int) -> "_Record | None":
        return _Record(self._buffer, at) if (at := self._find(field)) else None

    def text(self, field: int) -> str:
        start, length = self._vector(field)
        return self._buffer[start : start + length].decode()

    def records(self, field: int) -> Iterator["_Record"]:
        start, length = self._vector(field)
        return (_Record(self._buffer, start + 4 * index) for index in range(length))

    def _vector(self, field: int) -> tuple[int, int]:
        if not (at := self._find(field)):
            return 0, 0
        at += self._unpack("<I", at)
        return at + 4, self._unpack("<I", at)

    def _find(self, field: int) -> int:
        layout, entry = self._start - self._unpack("<i", self._start), 4 + 2 * field
        offset = self._unpack("<H", layout + entry) if entry < self._unpack("<H", layout) else 0
        return offset and self._start + offset

    def _unpack(self, code: str, at: int) -> int:
        return struct.unpack_from(code, self._buffer, at)[0]


def read_arrow_schema(encoded: bytes) -> dict[str, Declared]:
    """Return what each column declares, by name. A damaged schema declares nothing."""
    try:
        message = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]
        schema = _Record(message, 0).record(2)
        return {field.text(0): _declared(field) for field in schema.records(1)} if schema else {}
    except (struct.error, ValueError, LookupError):
        return {}


def _declared(field: _Record) -> Declared:
    kind, details = field.number(2, "<B", 0), field.record(3)
    metadata = {entry.text(0): entry.text(1) for entry in field.records(6)}
    if metadata.get("ARROW:extension:name") == "pandas.period":
        unit = _PERIODS.get(json.loads(metadata["ARROW:extension:metadata"])["freq"])
        return Declared(dtype=unit and f"M8[{unit}]")  # Other periods stay counts since 1970.
    if kind == _DURATION and details:
        return Declared(dtype=f"m8[{_UNITS[details.number(0, '<h', 1)]}]")
    zone = details.text(1) if kind == _TIMESTAMP and details else None
    return Declared(zone or None, is_categorical=field.record(4) is not None)
