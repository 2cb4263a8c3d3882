"""Runs a subcommand, and turns what users can cause into one line and an exit status."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import CycloptsError

from starhull._runtime import InputError
from starhull.cli._blend import blend
from starhull.cli._commands import app
from starhull.cli._plan import plan
from starhull.cli._reproduce import reproduce
from starhull.report import one_line

app.command(blend)
app.command(plan)
app.command(reproduce)

_FAILED, _MISUSED = 1, 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command on `arguments`, or on the process's own, and return its exit status."""
    if arguments is None:  # A last search of the modules for garbage would take up to a second.
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("Warning", message)
            app(arguments)
        sys.stdout.flush()
    except CycloptsError as error:
        _tell("Error", error)
        command = " ".join(["starhull", *(error.command_chain or ())])
        print(f"See '{command} --help'.", file=sys.stderr)
        return _MISUSED
    except SystemExit as ending:
        return int(ending.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (InputError, OSError) as error:
        _tell("Error", error)
        return _FAILED
    return 0


def _tell(kind: str, message: object) -> None:
    print(f"{kind}: {one_line(str(message))}", file=sys.stderr)
