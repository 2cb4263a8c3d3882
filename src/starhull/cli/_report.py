"""What `--report` asks of a command before its work begins."""

from pathlib import Path

from starhull._runtime import InputError
from starhull.cli._output import check_output

# To draw the page, and a share of the limit to shuffle columns; but never most of a short limit.
_SECONDS_TO_DRAW, _SHARE_TO_SHUFFLE = 1.5, 0.06
_MAX_SECONDS, _LARGEST_SHARE = 7.0, 0.35


def check_report(report: Path | None, output: Path | None, *inputs: Path | None) -> None:
    """Raise an InputError unless the page can be written without harm to any other file."""
    if report is None:
        return
    check_output(report, *filter(None, inputs), option="--report")
    if output is not None and report.expanduser().resolve() == output.expanduser().resolve():
        raise InputError(f"--report and -o both name {report}. Give each its own path.")
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes HTML: give a name with .html, not {report.name}.")


def seconds_for_report(time_limit: float) -> float:
    """The part of a time limit that the fit leaves for the page."""
    wanted = _SECONDS_TO_DRAW + _SHARE_TO_SHUFFLE * time_limit
    return min(wanted, _MAX_SECONDS, _LARGEST_SHARE * time_limit)
