"""`starhull fit`. Like every subcommand, it imports what it needs when it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, Token

from starhull._runtime import FLAGS, Deadline, UsageError, check_outputs
from starhull.cli._arguments import (
    Jobs,
    Json,
    LossName,
    MaxModels,
    MetricName,
    Output,
    ReadFlags,
    Report,
    TablePath,
)
from starhull.forecasting import ForecastOptions
from starhull.model import FitOptions
from starhull.report import seconds_for_report

_NO_FLAG = Parameter(parse=False)
_GROUPS = {
    "The target and the loss": "task loss metric log_target target_range exposure",
    "Classes and decisions": "positive false_positive_cost false_negative_cost",
    "Columns": "drop categorical text increasing decreasing",
    "Related rows and weights": "group time independent weight max_weight",
    "Test rows": "holdout test",
    "Models to try": "candidates family max_models latency_budget random_state",
    "Time and machines": "time_limit n_jobs cache scheduler insecure",
    "What is saved": "keep_rows background_rows save_predictions force",
}


def _read_microseconds(_: type, tokens: Sequence[Token]) -> float:
    if not (microseconds := float(tokens[0].value)) > 0:
        raise ValueError("Must be a positive number of microseconds.")
    return microseconds / 1e6


def _in_groups(flags: type) -> type:
    """Declares each option again, under its heading in the help."""
    declared = {field.name: field for field in fields(FitOptions)}
    for position, (title, names) in enumerate(_GROUPS.items(), start=1):
        heading = Parameter(group=Group(title, sort_key=position))
        for name in names.split():
            kind = flags.__annotations__.get(name, declared[name].type)
            flags.__annotations__[name] = Annotated[kind, heading]
            setattr(flags, name, declared[name].default)
    return flags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
@_in_groups
class FitFlags(ReadFlags, FitOptions):
    """Each option is a flag. Only those that are typed or spelt otherwise are declared again.

    Parameters
    ----------
    max_models
        The most models to ship: a number, or any. Default: 2.
    latency_budget
        The most microseconds that the shipped models may take together, for one record.
    """

    target: str
    positive: str | None = None
    loss: LossName = None
    metric: MetricName = None
    max_models: MaxModels = 2
    latency_budget: Annotated[float | None, Parameter(converter=_read_microseconds)] = None
    test: TablePath | None = None
    estimators: Annotated[None, _NO_FLAG] = None
    extra_estimators: Annotated[None, _NO_FLAG] = None
    cache: Path | None = None
    n_jobs: Annotated[Jobs, Parameter(name=FLAGS["n_jobs"])] = None
    random_state: Annotated[int, Parameter(name=FLAGS["random_state"])] = 0
    save_predictions: Path | None = None


def fit(
    table: TablePath,
    /,
    *,
    output: Output = None,
    options: FitFlags,
    report: Report = None,
    json: Json = False,
) -> None:
    """Try several models on a table, and save the two to ship.

    To name several columns or marks, repeat the flag.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet or xlsx file, a folder of Parquet files, or - for standard input.
    output
        The model file. Default: the table's name with .starhull, in this folder.
    """
    stem = "model" if str(table) == "-" else Path(table.absolute().name.removesuffix(".gz")).stem
    output = output or Path(f"{stem}.starhull")
    deadline, for_report = start_work(options, report)
    force = options.force

    from starhull.model import model_file_kind
    from starhull.report import REPORT
    from starhull.tables import out_of_fold_file_kind

    check_outputs(
        [table, options.test],
        force,
        output=(output, model_file_kind(options.target)),
        report=(report, REPORT),
        save_predictions=(options.save_predictions, out_of_fold_file_kind(options.target)),
    )
    if report is not None:
        # Before the fit, so that the time limit counts the loading of matplotlib.
        from starhull.report import write_page

    from starhull.fitting import fit_with_options

    # If both are standard input, the fit must see one object, since that can be opened only once.
    source = options.test if options.test == table else table
    fit_deadline = Deadline(max(deadline.seconds_left - for_report, 1e-3))
    model = fit_with_options(source, options, fit_deadline, partial(announce, json))
    model.save(output, force=force)
    if report is not None:
        # Compiling may have used up the deadline, so the report gets at least its reserved time.
        write_page(model, report, force, max(deadline.seconds_left, for_report))
    print_model(model, json, output, options.save_predictions, report)


def announce(json: bool, training: Any) -> Any:
    """Says what is about to be fitted, and returns the bar for its progress."""
    from starhull.report import describe_task, print_blocks, progress_bar

    if not json:
        print_blocks(describe_task(training.schema, len(training.data)))
    return progress_bar()


def print_model(model: Any, json: bool, output: Path, *others: Path | None) -> None:
    """The result of a fit or a refit, and the files that were saved."""
    from starhull.report import describe_fit, model_json, print_blocks, print_object

    if json:
        print_object(model_json(model, output))
    else:
        print_blocks(describe_fit(model, [output, *filter(None, others)]))


def start_work(
    options: FitOptions | ForecastOptions, report: Path | None
) -> tuple[Deadline, float]:
    """Check where the fits run. Return the deadline, and the seconds of it kept for the report."""
    if options.scheduler is not None and options.n_jobs is not None:
        raise UsageError("--scheduler uses every thread of the cluster: leave out --jobs.")
    if (time_limit := options.time_limit) is None:
        return Deadline(), 0.0
    return Deadline(_seconds_to_work(time_limit)), seconds_for_report(time_limit) if report else 0.0


def _seconds_to_work(time_limit: float) -> float:
    """Python takes about half a second to start and to exit, which no clock in it sees."""
    return time_limit - min(0.5, 0.1 * time_limit)
