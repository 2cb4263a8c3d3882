"""`starhull monitor`."""

import sys
from dataclasses import asdict
from pathlib import Path

from starhull.cli._arguments import DEFAULT_READING, Confidence, ReadOptions, TablePath, load_model
from starhull.cli._output import check_distinct, check_output, check_report

ALARM = 4  # The exit status of a monitor that raises one.


def monitor(
    model: Path,
    table: TablePath,
    /,
    *,
    state: Path,
    confidence: Confidence = 0.95,
    report: Path | None = None,
    json: bool = False,
    reading: ReadOptions = DEFAULT_READING,
) -> None:
    """Check a new batch for drift and, if it has labels, for a rise in the loss.

    The exit status is 4 on an alarm.

    Parameters
    ----------
    model
        A file that fit saved.
    table
        A batch with the model's columns and, if it is known, the target.
    state
        A file that carries the tests from batch to batch. The first run makes it.
    confidence
        How sure each test must be, however often it is read. Default: 0.95.
    report
        An HTML page to write, with plots of every batch so far.
    json
        Print the result as JSON.
    """
    check_output(state, model, table, option="--state")
    check_report(report, None, model, table, state)
    if report is not None:
        check_distinct(report, state, "--report", "--state")

    from starhull.report import print_line, print_monitoring, print_object

    loaded = load_model(model)
    found = loaded.monitor(table, state, confidence, **asdict(reading))
    if report is not None:
        from starhull.report import write_monitor_report

        write_monitor_report(found, loaded, report)
    if json:
        print_object(found.to_json())
    else:
        print_monitoring(found, loaded)
        if report is not None:
            print_line(f"Saved {report}")
    if found.alarm:
        sys.stdout.flush()
        raise SystemExit(ALARM)
