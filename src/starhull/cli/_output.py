"""Refuses an output path before any work is spent on it, and sets time aside for a report."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from starhull._runtime import InputError

_OTHER_FORMATS = (".csv", ".parquet", ".tsv", ".xlsx", ".xls", ".json", ".gz", ".npy", ".html")
# To draw the page, and a share of the limit to shuffle columns; but never most of a short limit.
_SECONDS_TO_DRAW, _SHARE_TO_SHUFFLE = 2.0, 0.06
_MAX_REPORT_SECONDS, _MAX_REPORT_SHARE = 7.0, 0.35


def check_output(output: Path, *inputs: Path | None, option: str = "-o") -> None:
    """Raise an InputError unless `output` can be written without harm to any of `inputs`."""
    sources = [path.expanduser() for path in inputs if path]
    if problem := _find_problem(output.expanduser(), sources):
        raise InputError(f"Cannot write {output}: {problem}. Give another path with {option}.")


def check_table_output(output: Path, *inputs: Path | None, option: str = "-o") -> None:
    """As `check_output`, and the name must not promise a format that cannot be written."""
    from starhull.tables import check_destination

    check_output(output, *inputs, option=option)
    check_destination(output)


def check_model_output(output: Path, *inputs: Path | None, option: str = "-o") -> None:
    """As `check_output`, so that a slip does not put a model in place of a table."""
    check_output(output, *inputs, option=option)
    if output.suffix.lower() in _OTHER_FORMATS:
        raise InputError(
            f"This writes a model, not {output.suffix}. Give {option} a name with .starhull."
        )


def check_distinct(path: Path, output: Path | None, option: str, other: str = "-o") -> None:
    if output is not None and path.expanduser().resolve() == output.expanduser().resolve():
        raise InputError(f"{option} and {other} both name {path}. Give each its own path.")


def _find_problem(output: Path, inputs: list[Path]) -> str | None:
    if str(output) == "-":
        return "only predict and explain write to standard output"
    try:
        if any(source.resolve() in output.resolve().parents for source in inputs):
            return "it is inside a folder that this command reads"
        if output.exists():
            if not output.is_file():
                return "it is a folder" if output.is_dir() else "it is not an ordinary file"
            if any(source.exists() and output.samefile(source) for source in inputs):
                return "it is an input of this command"
            if not os.access(output, os.W_OK):
                return "it is read-only"
        # Files are written beside their destination, then moved into place.
        TemporaryFile(dir=output.resolve().parent).close()
    except FileNotFoundError:
        return "its folder does not exist"
    except OSError as error:
        return str(error.strerror).lower()
    return None


def check_report(report: Path | None, output: Path | None, *inputs: Path | None) -> None:
    """Raise an InputError unless the page can be written without harm to any other file."""
    if report is None:
        return
    check_output(report, *inputs, option="--report")
    check_distinct(report, output, "--report")
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes HTML: give a name with .html, not {report.name}.")


def seconds_for_report(time_limit: float) -> float:
    """The part of a time limit that the fit leaves for the page."""
    wanted = _SECONDS_TO_DRAW + _SHARE_TO_SHUFFLE * time_limit
    return min(wanted, _MAX_REPORT_SECONDS, _MAX_REPORT_SHARE * time_limit)
