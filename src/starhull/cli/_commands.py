"""The subcommands that use a saved model."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from starhull._runtime import Destination, FileKind, UsageError, check_outputs
from starhull.cli._arguments import (
    DEFAULT_READING,
    Amount,
    Confidence,
    Force,
    Json,
    Level,
    ModelPath,
    Output,
    Probability,
    ReadFlags,
    Report,
    TablePath,
    Verbatim,
)

TableOutput = Annotated[
    Output,
    Parameter(help="The CSV, TSV, Parquet or xlsx file to write. Default, or -: standard output."),
]
Keep = Annotated[tuple[str, ...], Parameter(help="A column to copy. Repeat for more.")]
Positive = Annotated[str | None, Parameter(help="The class of --threshold. Default: the fit's.")]
Threshold = Annotated[
    Probability,
    Parameter(
        help="Predict that class from this probability up, and otherwise the likeliest other "
        "class. Default: the fit's, if it had costs."
    ),
]


def predict(
    model: ModelPath,
    table: TablePath,
    /,
    *,
    output: TableOutput = None,
    keep: Keep = (),
    positive: Positive = None,
    threshold: Threshold = None,
    interval: Level = None,
    verbatim: Verbatim = False,
    force: Force = False,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Predict every row of a table.

    Parameters
    ----------
    table
        A table with the model's columns.
    interval
        The share of rows, such as 0.9, for an interval or a set of classes to cover.
    """
    from starhull.model import load_table_model
    from starhull.tables import PREDICTIONS, open_table, warn_of_apostrophes, write_table

    destination = _table_destination(output, PREDICTIONS, force, model, table)
    loaded, opened = load_table_model(model), open_table(table, **asdict(reading))
    rule: Any = {"positive": positive, "threshold": threshold, "interval": interval}
    batches = loaded.predict_batches(opened, keep, **rule)
    warn_of_apostrophes(write_table(destination, batches, verbatim, opened, keep))


def explain(
    model: ModelPath,
    table: TablePath,
    /,
    *,
    output: TableOutput = None,
    keep: Keep = (),
    top: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    positive: str | None = None,
    background: Path | None = None,
    verbatim: Verbatim = False,
    force: Force = False,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Split each row's prediction into a baseline and a contribution from each column.

    Parameters
    ----------
    table
        A table with the model's columns.
    top
        Write only this many reasons for each row, with the row's values.
    positive
        The class whose probability to explain. Default: the one saved with the model, or else
        each row's predicted class.
    background
        A table of rows to compare with. Default: the rows that the model keeps.
    """
    from starhull.model import TableExplainer, load_table_model
    from starhull.tables import EXPLANATIONS, open_table, warn_of_apostrophes, write_table

    destination = _table_destination(output, EXPLANATIONS, force, model, table, background)
    options = asdict(reading)
    document = load_table_model(model).document
    background_table = None if background is None else open_table(background, **options)
    explainer = TableExplainer(document, background_table)
    opened, kept = open_table(table, **options), list(dict.fromkeys(keep))
    batches = explainer.batches(opened, kept, top, positive)
    warn_of_apostrophes(write_table(destination, batches, verbatim, opened, kept))


def _table_destination(
    output: Path | None, kind: FileKind, force: bool, *inputs: Path | None
) -> Any:
    from starhull.report import standard_output

    if output is None or str(output) == "-":
        return standard_output()
    return Destination(output, kind, force, inputs, "output")


def evaluate(
    model: ModelPath,
    table: TablePath,
    /,
    *,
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
    """Score a model on fresh rows, and bound its gain over the best single model.

    Parameters
    ----------
    table
        A table with the model's columns and target, whose rows took no part in the fit.
    confidence
        How sure the bound must be. Default: 0.95.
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

    check_outputs([model, table], force, report=(report, REPORT))
    loaded = load_table_model(model)
    # The calibrated model may take the place of the one that it was made from.
    calibrated = (calibrate, model_file_kind(loaded.schema.target))
    check_outputs([table], force, calibrate=calibrated, report=(report, REPORT))
    given: Any = {"max_weight": max_weight, "positive": positive, "threshold": threshold}
    evaluation = loaded.evaluate(table, confidence, **given, **asdict(reading))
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


def export(
    model: ModelPath,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    positive: Positive = None,
    threshold: Threshold = None,
    interval: Level = None,
    force: Force = False,
) -> None:
    """Write a model as ONNX, or as one C file, to run where there is no Python.

    Parameters
    ----------
    output
        The file to write. Its name ends in .onnx or .c.
    interval
        Add the outputs of predict --interval, for this share of rows.
    """
    from starhull.model import EXPORT, load_table_model
    from starhull.report import describe_contents, print_line

    check_outputs([model], force, output=(output, EXPORT))
    rule: Any = {"positive": positive, "threshold": threshold, "interval": interval}
    loaded = load_table_model(model)
    loaded.export(output, **rule, force=force)
    print_line(f"Saved {output}")
    for sentence in describe_contents(loaded, is_export=True):
        print_line(sentence)


def show(model: ModelPath, /, *, json: Json = False) -> None:
    """Print a saved model's certificate, columns, leaderboard and members."""
    from starhull.model import load_table_model
    from starhull.report import describe_model, model_json, print_blocks, print_object

    loaded = load_table_model(model)
    if json:
        print_object(model_json(loaded, model))
    else:
        print_blocks(describe_model(loaded))
