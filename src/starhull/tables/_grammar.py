"""What one cell says as a number, a quantity, a time or a date. Every format is read by these."""

import calendar
import datetime as dt
import math
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

# What stands for a missing number or date. Among text these are words like any other.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "nat", "<na>", "null", "(null)", "\\n", "none"}
    | {"missing", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "?", ":"}
    | {".", "..", "...", "\u2026", "-", "--", "---", "\u2013", "\u2014"}
)
TIME = "h:mm:ss"  # The unit of times of day and durations, which are read as seconds.
MONTH = "yyyy-mm"  # The unit of dates that are months.


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"[-+]?(?:{whole})(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?", re.ASCII)


_NUMBER = {".": _number_pattern(".", "[, ']"), ",": _number_pattern(",", "[. ']")}
_DIGITS = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NOT_IN_NUMBERS = re.compile(r"[a-df-zA-DF-Z_:/]|\d-\d")
_CURRENCIES = "".join(c for c in map(chr, range(0x2100)) if unicodedata.category(c) == "Sc")
# Codes that are also common names, such as PHP and RON, are left out.
_CURRENCY_CODES = (
    "USD|EUR|GBP|JPY|CHF|CNY|RMB|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RUB|UAH|TRY|ILS"
    "|AED|SAR|INR|PKR|IDR|MYR|THB|VND|KRW|TWD|BRL|MXN|ARS|CLP|ZAR|NGN|KES|EGP|Rs|Rp|kr"
)
_CURRENCY = re.compile(
    rf" ?(?:[{_CURRENCIES}\ufdfc\uff04\uffe0\uffe1\uffe5\uffe6]|\b(?:[A-Z]{{1,3}}\$|(?:Rs|kr)\."
    rf"|(?:{_CURRENCY_CODES})(?=\s|\d+[.,]\d))) ?"
)
_BOOLEANS = {"true": 1.0, "false": 0.0}
_QUANTITY = re.compile(r"([-+\u2212]?[\d.,' ]*\d)\s*((?:[^\W\d_]|\u00b0)[\w\u00b0/^]*\.?)")
_CLOCK = r"(\d\d?)(?::(\d\d?)(?::(\d\d?(?:[.,]\d+)?))?|(?= ?[ap]\.?m))(?: ?([ap])\.?m\.?)?"
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE)
_DURATION = re.compile(
    r"(?:(-?\d+) days?,? ?)?(?:([-+]?)(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?)?"
)
_ISO_DURATION = re.compile(r"(-?)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?")
_PART = r"(\d{1,4}|[a-z]{3,9})"
_DATE = re.compile(
    rf"{_PART}([-/., ]+){_PART}[-/., ]+(\d{{1,4}})"
    rf"(?:(?:T|,? ){_CLOCK} ?(?:(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?(?::\d\d)?|([a-z][\w/+-]*))?)?",
    re.IGNORECASE | re.ASCII,
)
_SAS_DATE = re.compile(r"^(\d\d?)([A-Za-z]{3})(\d{4}|\d\d)(?:[: ]|$)", re.ASCII)
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MONTH = re.compile(
    rf"({_YEAR})(?:(?:[-/](?=\d\d)|[- ]?[Mm])(\d\d?)|[-/ ]?([A-Za-z]{{3,9}})\.?)"
    rf"|(?:(\d\d)/|([A-Za-z]{{3,9}})[.,]?[-/ ]?)({_YEAR})",
    re.ASCII,
)
_WEEK = re.compile(rf"({_YEAR})[- ]?W(\d\d)", re.ASCII)
_QUARTER = re.compile(rf"({_YEAR})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?({_YEAR})", re.ASCII | re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII)
_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], start=1)
    for length in (3, 9)
} | {"sept": 9}
_ZONES = {
    "Z": "UTC",
    "UTC": "UTC",
    "GMT": "UTC",
    "PST": "PST8PDT",
    "CST": "CST6CDT",
    "JST": "Japan",
    "EDT": "-04:00",
    "CDT": "-05:00",
    "MDT": "-06:00",
    "PDT": "-07:00",
    "CEST": "+02:00",
    "EEST": "+03:00",
}


class Date(NamedTuple):
    """A date as written. With `is_open`, the day and the month may be the other way round."""

    year: int
    month: int
    day: int
    seconds: float = 0.0
    offset: float = math.nan  # From UTC, in seconds.
    is_open: bool = False
    has_century: bool = True


def is_missing(cell: Any) -> bool:
    """Tell whether a cell stands for a missing number or date."""
    return isinstance(cell, str) and cell.strip().lower() in MISSING


def read_number(cell: Any, decimal: str) -> float | None:
    """Read true and false, and numbers as spreadsheets show them: ($1,200.50), 12%."""
    if not isinstance(cell, str):
        with suppress(OverflowError):  # An integer beyond 1e308.
            return float(cell) if isinstance(cell, Real | Decimal) else None
        return math.inf
    # Most cells need no pattern.
    bare = cell.strip("$\u00a3\u20ac")
    if "_" not in bare and bare.isascii() and (decimal == "." or "." not in bare):
        try:
            return float(bare if decimal == "." else bare.replace(",", "."))
        except ValueError:
            pass
    if _NOT_IN_NUMBERS.search(cell) and not _CURRENCY.match(cell.lstrip("-\u2212( ")):
        return _BOOLEANS.get(cell.strip().lower())
    text = _CURRENCY.sub("", " ".join(cell.split()), count=1)
    text = text.replace("\u2212", "-").replace("\u2019", "'")
    if is_percent := text.endswith("%"):
        text = text[:-1].rstrip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not _NUMBER[decimal].fullmatch(text):
        return None
    try:
        return float(text.translate(_DIGITS[decimal]) + "e-2" * is_percent)
    except ValueError:
        return None


def read_each_number(cells: list[Any], decimal: str) -> list[float | None]:
    """`read_number` for every cell, sooner where all are plain."""
    with suppress(TypeError, ValueError):
        if decimal == "." and (joined := "".join(cells)).isascii() and "_" not in joined:
            return list(map(float, cells))
    return [read_number(cell, decimal) for cell in cells]


def read_sign(text: str) -> str | None:
    """The percent or currency sign of a number."""
    return "%" if "%" in text else (match := _CURRENCY.search(text)) and match[0].strip(" .")


def split_unit(cell: Any) -> tuple[Any, str | None]:
    """Split 71.3 kg into its number and its unit. Other cells have no unit."""
    match = _QUANTITY.fullmatch(cell.strip()) if isinstance(cell, str) else None
    return (match[1], match[2]) if match and not re.match(r"[eE]\d", match[2]) else (cell, None)


def read_seconds(cell: Any) -> float | None:
    """Read a time of day or a duration: 14:30, 2:30 PM, 30:00:00, 1 days 06:00:00, PT30H."""
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds()
    if isinstance(cell, dt.time):
        return _since_midnight(cell)
    if not isinstance(cell, str):
        return None
    text = " ".join(cell.split())
    if text and (match := _DURATION.fullmatch(text)):
        days, sign, *clock = match.groups()
        return int(days or 0) * 86400 + (-1 if sign == "-" else 1) * _seconds(*clock)
    if (match := _TIME_OF_DAY.fullmatch(text)) and match[4]:
        return _clock(*match.groups())
    if (match := _ISO_DURATION.fullmatch(text)) and text[-1] not in "PT":
        sign, days, *clock = match.groups()
        return (-1 if sign else 1) * (int(days or 0) * 86400 + _seconds(*clock))
    return None


def read_date(cell: Any, is_year_first: bool = False) -> Date | None:
    """Read a date, with or without a time and a zone. A week, month or quarter is its first day.

    `is_year_first` says where a year of two digits stands.
    """
    if isinstance(cell, str):
        if not _ISO.fullmatch(cell):
            return _read_written_date(" ".join(cell.split()), is_year_first)
        try:
            cell = dt.datetime.fromisoformat(cell)
        except ValueError:
            return _read_written_date(cell, is_year_first)
    if isinstance(cell, dt.datetime):
        offset = cell.utcoffset()
        seconds = math.nan if offset is None else offset.total_seconds()
        return Date(cell.year, cell.month, cell.day, _since_midnight(cell), seconds)
    return Date(cell.year, cell.month, cell.day) if isinstance(cell, dt.date) else None


def is_month(cell: Any) -> bool:
    """Tell whether a cell has the shape of a month, as the season 2019-20 has too."""
    return isinstance(cell, str) and _MONTH.fullmatch(cell.strip()) is not None


def find_zone(name: str) -> dt.tzinfo | None:
    """Return the zone of a name such as Europe/Paris or +01:00."""
    if match := re.fullmatch(r"(?:UTC)?([-+])([01]\d):(\d\d)", name):
        return dt.timezone(dt.timedelta(seconds=_offset(*match.groups())))
    try:
        return dt.UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _read_period(text: str) -> Date | None:
    if match := _QUARTER.fullmatch(text):
        return Date(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1)
    if match := _MONTH.fullmatch(text):
        month = _month(match[2] or match[3] or match[4] or match[5])
        return _checked(Date(int(match[1] or match[6]), month, 1))
    if match := _WEEK.fullmatch(text):
        with suppress(ValueError):
            return read_date(dt.date.fromisocalendar(int(match[1]), int(match[2]), 1))
    return None


def _read_written_date(text: str, is_year_first: bool) -> Date | None:
    if not (match := _DATE.fullmatch(text) or _DATE.fullmatch(_with_spaces(text))):
        return _read_period(text)
    first, separator, second, year, *clock, sign, hours, minutes, zone = match.groups()
    is_open = False
    if first.isdigit() and (len(first) == 4 or (is_year_first and len(year) <= len(first) == 2)):
        year, month, day = first, second, year
    elif not first.isdigit():
        month, day = first, second
    else:
        day, month, is_open = first, second, second.isdigit()
    if not day.isdigit() or len(day) > 2 or len(year) not in (2, 4):
        return None
    # A short year needs slashes, a month's name or padding: 1.2.10 is a version.
    is_padded = len(day + month) == 4 or len(year) == 4
    is_unsure = is_open or (len(year) == 2 and first.isdigit() and second.isdigit())
    if is_unsure and separator != "/" and not (separator in "-." and is_padded):
        return None
    if (seconds := _clock(*clock) if clock[0] else 0.0) is None:
        return None
    offset = _offset(sign, hours, minutes) if sign else math.nan
    date = _checked(
        Date(int(year), _month(month), int(day), seconds, offset, is_open, year[2:] > "")
    )
    if date is None or not zone:
        return date
    if not date.has_century or (named := find_zone(_ZONES.get(zone.upper(), zone))) is None:
        return None
    month_day = sorted(date[1:3]) if is_open else date[1:3]
    local = dt.datetime(date.year, month_day[0], month_day[1]) + dt.timedelta(seconds=seconds)
    return date._replace(offset=(named.utcoffset(local) or dt.timedelta()).total_seconds())


def _with_spaces(date: str) -> str:
    """SAS and Stata write 13JAN2021:14:30:00."""
    return _SAS_DATE.sub(r"\1 \2 \3 ", date).rstrip()


def _checked(date: Date) -> Date | None:
    month, day = sorted(date[1:3]) if date.is_open else date[1:3]
    year = date.year if date.has_century else 2000 + date.year
    is_real = year and 1 <= month <= 12 and day >= 1
    return date if is_real and (day <= 28 or day <= calendar.monthrange(year, month)[1]) else None


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTHS.get(text.lower(), 0)


def _clock(hours: str, minutes: str | None, seconds: str | None, half: str | None) -> float | None:
    if half:
        if not 1 <= int(hours) <= 12:
            return None
        hours = str(int(hours) % 12 + 12 * (half in "pP"))
    total = _seconds(hours, minutes, seconds)
    return total if total <= 86400 and int(minutes or 0) < 60 > _seconds(0, 0, seconds) else None


def _seconds(hours: Any, minutes: Any, seconds: str | None) -> float:
    whole = int(hours or 0) * 3600 + int(minutes or 0) * 60
    return whole + float(seconds.replace(",", ".") if seconds else 0)


def _offset(sign: str, hours: str, minutes: str | None) -> float:
    return (-1 if sign == "-" else 1) * _seconds(hours, minutes, None)


def _since_midnight(time: dt.time | dt.datetime) -> float:
    return time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6
