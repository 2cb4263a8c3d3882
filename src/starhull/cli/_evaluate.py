"""`starhull evaluate`."""

import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from starhull._runtime import UsageError, check_outputs
from starhull.cli._arguments import (
    DEFAULT_READING,
    Against,
    Amount,
    Confidence,
    Force,
    Json,
    ModelPath,
    Probability,
    ReadFlags,
    Report,
    TablePath,
)

# The exit statuses of a comparison that does not show the model to be better.
NOT_SHOWN_BETTER = 5
SHOWN_WORSE = 6


def evaluate(
    model: ModelPath,
    table: TablePath,
    /,
    *,
    against: Against = None,
    by: str | None = None,
    confidence: Confidence = 0.95,
    max_weight: Amount = None,
    positive: str | None = None,
    threshold: Probability = None,
    calibrate: Path | None = None,
    report: Report = None,
    force: Force = False,
    json: Json = False,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Score a model on fresh rows: overall, by segment, and against another model.

    With --against, the exit status is 0 only if the model is shown to be better. It is 6 if it is
    shown to have a higher loss or costlier decisions, and otherwise 5.

    Parameters
    ----------
    table
        A table with the model's columns and target, whose rows took no part in the fit.
    by
        A column, for each of whose categories or bins to score the model. It need not be a feature.
    confidence
        How sure each interval and each bound must be. Default: 0.95.
    max_weight
        A weight that no row can exceed. Default: the fit's, or else the bound caps weights at the
        largest that was fitted.
    positive
        The class that the metrics and --threshold are about. Default: the fit's.
    threshold
        Score the decisions that this threshold makes. Default: the fit's, if it had costs.
    calibrate
        A model file to write, whose intervals are calibrated on these rows, and so exact.
    """
    if calibrate is not None and str(table) == "-":
        raise UsageError("--calibrate reads the table a second time: give a file.")

    from starhull.model import load_table_model, model_file_kind
    from starhull.report import REPORT, describe_evaluation, print_blocks, print_line, print_object

    check_outputs([model, table, against], force, report=(report, REPORT))
    loaded = load_table_model(model)
    # The calibrated model may take the place of the one that it was made from.
    calibrated = (calibrate, model_file_kind(loaded.schema.target))
    check_outputs([table, against], force, calibrate=calibrated, report=(report, REPORT))
    given: Any = {"max_weight": max_weight, "positive": positive, "threshold": threshold}
    evaluation = loaded.evaluate(
        table, confidence, against=against, by=by, **given, **asdict(reading)
    )
    if calibrate is not None:
        with warnings.catch_warnings():  # The first reading gave all the other warnings.
            warnings.filterwarnings("ignore", "(?!.*Calibrate on more)")
            loaded.calibrate(table, **asdict(reading)).save(calibrate, force=force)
    if report is not None:
        from starhull.report import write_report

        write_report(evaluation, report, force=force)
    if json:
        print_object(evaluation.to_json())
    else:
        print_blocks(describe_evaluation(evaluation, loaded))
        if calibrate is not None:
            print_line(f"Saved {calibrate}, with intervals from these rows and no other change")
        if report is not None:
            print_line(f"Saved {report}")
    if (comparison := evaluation.comparison) is not None and not comparison.is_better:
        sys.stdout.flush()
        raise SystemExit(SHOWN_WORSE if comparison.is_worse else NOT_SHOWN_BETTER)
