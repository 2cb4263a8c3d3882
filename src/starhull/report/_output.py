"""What a command needs to know of a report before it loads anything that draws."""

from starhull._runtime import marked_kind

REPORT = marked_kind(
    "a starhull report",
    (".html", ".htm", ""),
    rb"<!DOCTYPE html>.*?<title>[^<]*: starhull \w+ report</title>",
)
# To draw the page, and a share of the limit to shuffle columns; but never most of a short limit.
_SECONDS_TO_DRAW = 2.0
_SHARE_TO_SHUFFLE = 0.06
_MAX_SECONDS = 7.0
_MAX_SHARE = 0.35


def seconds_for_report(time_limit: float) -> float:
    """The part of a time limit that the fit leaves for the page."""
    wanted = _SECONDS_TO_DRAW + _SHARE_TO_SHUFFLE * time_limit
    return min(wanted, _MAX_SECONDS, _MAX_SHARE * time_limit)
