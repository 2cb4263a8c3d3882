"""The subcommands that use a saved model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from starhull._runtime import Destination, FileKind, check_outputs
from starhull.cli._arguments import (
    DEFAULT_READING,
    Force,
    Json,
    Level,
    ModelPath,
    Output,
    Probability,
    ReadFlags,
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


def show(model: ModelPath, /, *, details: bool = False, json: Json = False) -> None:
    """Print how good a saved model is, what drives it, and where it is from.

    Parameters
    ----------
    details
        Add how each column was read, the leaderboard, and the partner's certificate.
    """
    from starhull.model import load_table_model
    from starhull.report import describe_model, model_json, print_blocks, print_object

    loaded = load_table_model(model)
    if json:
        print_object(model_json(loaded, model))
    else:
        print_blocks(describe_model(loaded, details))
