"""`starhull forecast`. Like every subcommand, it imports what it needs when it runs."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from starhull._runtime import FLAGS, Destination, check_outputs
from starhull.cli._arguments import (
    Force,
    Jobs,
    Json,
    Level,
    LossName,
    ReadFlags,
    Report,
    TablePath,
    Verbatim,
)
from starhull.cli._commands import TableOutput
from starhull.cli._fit import start_work
from starhull.forecasting import ForecastOptions


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ForecastFlags(ReadFlags, ForecastOptions):
    """Each option is a flag. Only those that are typed or spelt otherwise are declared again."""

    target: str
    future: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)] = ()
    interval: Level = None
    loss: LossName = None
    n_jobs: Annotated[Jobs, Parameter(name=FLAGS["n_jobs"])] = None
    random_state: Annotated[int, Parameter(name=FLAGS["random_state"])] = 0


def forecast(
    table: TablePath,
    /,
    *,
    output: TableOutput = None,
    options: ForecastFlags,
    report: Report = None,
    json: Json = False,
    verbatim: Verbatim = False,
    force: Force = False,
) -> None:
    """Forecast what comes next in each series of a table.

    To name several columns or marks, repeat the flag. With no --output, the forecasts go to
    standard output and the summary to standard error, or with --json both are in one object.

    Parameters
    ----------
    table
        A row for each series and time, in any format that fit reads, or - for standard input.
    """
    deadline, for_report = start_work(options, report)
    output = None if str(output) == "-" else output

    from starhull.report import REPORT
    from starhull.tables import PREDICTIONS, warn_of_apostrophes, write_table

    inputs = [table, *options.future]
    check_outputs(inputs, force, output=(output, PREDICTIONS), report=(report, REPORT))
    if report is not None:
        # Before the forecast, so that the time limit counts the loading of matplotlib.
        from starhull.report import write_report

    from starhull.forecasting import forecast_with_options
    from starhull.report import (
        describe_forecast,
        forecast_json,
        print_blocks,
        print_line,
        print_object,
        progress_bar,
        standard_output,
    )

    progress = partial(progress_bar, "Backtesting")
    result = forecast_with_options(table, options, deadline.earlier_by(for_report), progress)
    if output is not None:
        destination = Destination(output, PREDICTIONS, force, inputs, "output")
        warn_of_apostrophes(write_table(destination, [result.table], verbatim))
    if report is not None:
        write_report(result, report, force=force)
    if json:
        print_object(forecast_json(result, output))
        return
    if output is None:  # After the report, since a reader such as `head` may close the pipe.
        warn_of_apostrophes(write_table(standard_output(), [result.table], verbatim))
        sys.stdout.flush()
    with redirect_stdout(sys.stdout if output else sys.stderr):
        print_blocks(describe_forecast(result.summary))
        if saved := [str(path) for path in (output, report) if path]:
            print_line(f"Saved {', '.join(saved)}")
