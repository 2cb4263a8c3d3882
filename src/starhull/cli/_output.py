"""Refuses an output path before any work is spent on it."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from starhull._runtime import InputError

_OTHER_FORMATS = (".csv", ".parquet", ".tsv", ".xlsx", ".xls", ".json", ".gz", ".npy", ".html")


def check_output(output: Path, *inputs: Path, option: str = "-o") -> None:
    """Raise an InputError unless `output` can be written without harm to any of `inputs`."""
    if problem := _find_problem(output.expanduser(), [path.expanduser() for path in inputs]):
        raise InputError(f"Cannot write {output}: {problem}. Give another path with {option}.")


def check_table_output(output: Path, *inputs: Path, option: str = "-o") -> None:
    """As `check_output`, and the name must not promise a format that cannot be written."""
    from starhull.tables import check_destination

    check_output(output, *inputs, option=option)
    check_destination(output)


def check_model_output(output: Path, *inputs: Path) -> None:
    """As `check_output`, so that a slip does not put a model in place of a table."""
    check_output(output, *inputs)
    if output.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"fit writes a model, not {output.suffix}. Give -o a name with .starhull.")


def _find_problem(output: Path, inputs: list[Path]) -> str | None:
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
