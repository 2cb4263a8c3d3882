"""Runs a subcommand, and turns what users can cause into one line and an exit status."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from starhull import __version__
from starhull._runtime import InputError, UsageError, exit_on_signals, in_command
from starhull.cli._blend import blend
from starhull.cli._commands import explain, export, predict, show
from starhull.cli._compile import compile_kernels
from starhull.cli._evaluate import evaluate
from starhull.cli._fit import fit
from starhull.cli._forecast import forecast
from starhull.cli._monitor import monitor
from starhull.cli._plan import plan
from starhull.cli._refit import refit
from starhull.cli._reproduce import reproduce
from starhull.report import one_line

app = App(
    name="starhull",
    help="Predict a column of a table, and know how good the model is.",
    version=__version__,
    group_arguments=Group("Arguments", sort_key=-1),
    group_parameters=Group("Options", sort_key=0),
    default_parameter=Parameter(negative=False, show_default=False),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_none",
)

_OF_MODELS = fit, refit, predict, explain, evaluate, monitor, export, show
for _command in (*_OF_MODELS, forecast, blend, plan, reproduce):
    app.command(_command)
app.command(compile_kernels, name="compile")

_FAILED = 1
_MISUSED = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command on `arguments`, or on the process's own, and return its exit status."""
    if arguments is None:  # A last search of the modules for garbage would take up to a second.
        atexit.register(gc.freeze)
        gc.set_threshold(50_000)  # Imports and wide tables make many objects, and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with exit_on_signals(), warnings.catch_warnings(), in_command():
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
        return _MISUSED if isinstance(error, UsageError) else _FAILED
    return 0


def _tell(kind: str, message: object) -> None:
    print(f"{kind}: {one_line(str(message))}", file=sys.stderr)
