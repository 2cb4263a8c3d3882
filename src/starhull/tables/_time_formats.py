"""Tells a workbook's times and durations from its dates. Only their number formats differ."""

import io
import re
from xml.etree import ElementTree
from zipfile import ZipFile

_STYLES = "xl/styles.xml"
# The formats that a workbook need not spell out: h:mm, [h]:mm:ss and the like.
_BUILT_IN = dict.fromkeys(("18", "19", "20", "21", "45", "46", "47"), "h:mm")
# Quoted and escaped text, colours, locales and AM/PM.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|am/pm')
# An m is minutes after hours, before seconds or in brackets. Elsewhere it is the month.
_TIME = re.compile(r"h+\W*m+|m+\W*s|\[m+\]|[hs]")
_STYLE = re.compile(rb"(<(?:\w+:)?xf\b[^<>]*?\snumFmtId=[\"'])(\d+)")


def without_time_formats(workbook: bytes) -> bytes:
    """Return the workbook with its times and durations as plain numbers of days.

    fastexcel gives no cell's format, and turns all of them into dates near 1900 or 1904.
    """
    with ZipFile(io.BytesIO(workbook)) as archive:
        if _STYLES not in archive.namelist():
            return workbook
        styles = archive.read(_STYLES)
        formats = _BUILT_IN | {
            entry.get("numFmtId", ""): entry.get("formatCode", "")
            for entry in ElementTree.fromstring(styles).iterfind("{*}numFmts/{*}numFmt")
        }
        times = {number.encode() for number, code in formats.items() if _is_time(code)}
        plain = _STYLE.sub(lambda style: style[1] + b"0" if style[2] in times else style[0], styles)
        if plain == styles:
            return workbook
        copy = io.BytesIO()
        with ZipFile(copy, "w") as changed:
            for name in dict.fromkeys(archive.namelist()):
                changed.writestr(name, plain if name == _STYLES else archive.read(name))
    return copy.getvalue()


def _is_time(code: str) -> bool:
    """Tell whether a number format shows a time, and neither a month nor a year."""
    rest, n_parts = _TIME.subn("", _LITERAL.sub("", code.lower()))
    return n_parts > 0 and not re.search("[my]", rest)
