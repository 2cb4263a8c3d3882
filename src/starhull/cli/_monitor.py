"""`starhull monitor`."""

import sys
from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from starhull._runtime import check_outputs
from starhull.cli._arguments import (
    DEFAULT_READING,
    Against,
    Amount,
    Confidence,
    Force,
    Json,
    ModelPath,
    ReadFlags,
    TablePath,
)

ALARM = 4  # The exit status of a monitor that raises one.
Share = Annotated[float | None, Parameter(validator=validators.Number(gte=0, lt=inf))]


def monitor(
    model: ModelPath,
    table: TablePath,
    /,
    *,
    state: Path,
    against: Against = None,
    key: list[str] | None = None,
    ignore: list[str] | None = None,
    tolerance: Share = None,
    baseline: Amount = None,
    confidence: Confidence = 0.95,
    report: Path | None = None,
    force: Force = False,
    json: Json = False,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Check a new batch for drift and, if it has labels, for a rise in the loss.

    The exit status is 4 on an alarm. With --json, loss_has_risen, batch.far_columns and
    comparison.is_worse say why.

    Parameters
    ----------
    table
        A batch with the model's columns and, if it is known, the target.
    state
        A file that carries the tests from batch to batch. The first run makes it.
    key
        A column that names each row, so that overlapping batches count once. Repeat it if
        several do so together, such as a customer and a month.
    ignore
        A column whose drift raises no alarm. Can be repeated.
    tolerance
        The share by which the loss may exceed the baseline, such as 0.05. Default: 0.2.
    baseline
        The loss to expect. Default: the fit's, with an allowance for its error.
    confidence
        How sure each test must be, however often it is read. Default: 0.95.
    report
        An HTML page to write, with plots of every batch so far.
    """
    from starhull.model import load_table_model
    from starhull.report import REPORT, describe_monitoring, print_blocks, print_line, print_object

    check_outputs([model, table, state, against], force, report=(report, REPORT))
    loaded = load_table_model(model)
    result = loaded.monitor(
        table,
        state,
        confidence,
        against=against,
        key=key or (),
        ignore=ignore or (),
        tolerance=tolerance,
        baseline=baseline,
        **asdict(reading),
    )
    if report is not None:
        from starhull.report import write_monitor_report

        write_monitor_report(result, loaded, report, force)
    if json:
        print_object(result.to_json())
    else:
        print_blocks(describe_monitoring(result, loaded))
        if report is not None:
            print_line(f"Saved {report}")
    if result.alarm:
        sys.stdout.flush()
        raise SystemExit(ALARM)
