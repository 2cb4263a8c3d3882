"""The subcommands' arguments. Each imports what it needs when it runs."""

from dataclasses import asdict, dataclass
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from starhull import __version__
from starhull._runtime import InputError
from starhull.cli._output import check_csv_output, check_model_output
from starhull.cli._report import check_report, seconds_for_report

if TYPE_CHECKING:
    from starhull.model import TableModel

app = App(
    name="starhull",
    help="Fit a table and ship two models: the winner and its best partner.",
    version=__version__,
    default_parameter=Parameter(negative=False, show_default=False),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_none",
)

Output = Annotated[Path | None, Parameter(alias="-o")]
LossName = Literal["log_loss", "brier", "squared_error", "absolute_error", "huber", "poisson"]
MetricName = Literal["roc_auc", "average_precision", "accuracy", "balanced_accuracy", "rmse", "mae"]


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """Options of every command that reads a table.

    Parameters
    ----------
    sheet
        The sheet of an xlsx workbook, if several hold data.
    encoding
        The encoding of a text file that is not UTF-8, such as cp1252.
    decimal
        The decimal mark, a point or a comma, if the cells leave it open.
    date_order
        Day or month first, if the dates leave it open.
    """

    sheet: str | None = None
    encoding: str | None = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False)] = None
    date_order: Literal["dmy", "mdy"] | None = None


_AS_FOUND = Reading()


def _is_count_or_any(_: type, text: str) -> None:
    if text != "any" and not (text.isdecimal() and int(text) > 0):
        raise ValueError("Must be a whole number from 1 up, or any.")


CountOrAny = Annotated[str, Parameter(validator=_is_count_or_any)]


@app.command
def fit(
    table: Path,
    /,
    *,
    target: str,
    output: Output = None,
    task: Literal["classification", "regression"] | None = None,
    drop: list[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    log_target: bool = False,
    loss: LossName | None = None,
    metric: MetricName | None = None,
    max_models: CountOrAny = "2",
    latency_budget: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    holdout: float | None = None,
    test: Path | None = None,
    target_range: tuple[float, float] | None = None,
    time_limit: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    cache: Path | None = None,
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    scheduler: str | None = None,
    seed: int = 0,
    report: Path | None = None,
    json: bool = False,
    reading: Reading = _AS_FOUND,
) -> None:
    """Try several models on a table, and save the two to ship.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet or xlsx file.
    target
        The column to predict.
    output
        The model file. Default: the table's name with .starhull, in this folder.
    task
        Default: inferred from the target.
    drop
        A column to leave out. Repeat for more.
    weight
        The column of row weights.
    group
        The column that names related rows, such as a customer's. No split parts them.
    time
        The column of dates or numbers that orders the rows. Splits then train on the past only.
    log_target
        Fit and score the target's logarithm. Predictions are in the target's units.
    loss
        What to minimise. Default: log_loss or squared_error.
    metric
        Ship the winner alone if the mixture loses to it on this.
    max_models
        The most models to ship: a number, or any. Default: 2.
    latency_budget
        The most microseconds a row that the shipped models may take together, in a batch.
    holdout
        The fraction of rows, such as 0.2, to keep from the fit and certify the model on.
    test
        Another table to certify the model on.
    target_range
        LOW HIGH, which no regression target can leave. Predictions are clipped to it, and
        certificates become finite-sample.
    time_limit
        Seconds for the whole command.
    cache
        A folder that keeps each finished fit, so that a rerun repeats none.
    jobs
        Fits to run at once. Default: one for each core.
    scheduler
        The address of a Dask scheduler, whose workers then run the fits.
    seed
        With no time limit or latency budget, the same seed gives the same model. Default: 0.
    report
        An HTML page to write, with the verdict and plots.
    json
        Print the result as JSON.
    """
    output = output or Path(f"{Path(table.name.removesuffix('.gz')).stem}.starhull")
    check_model_output(output, table, *([] if test is None else [test]))
    check_report(report, output, table, test)
    if scheduler is not None and jobs is not None:
        raise InputError("--scheduler uses every thread of the cluster: leave out --jobs.")

    from starhull._runtime import Clock

    kept = seconds_for_report(time_limit) if report and time_limit else 0.0
    clock = None if time_limit is None else Clock(_seconds_to_work(time_limit) - kept)
    if report is not None:
        # Before the fit, so that the clock counts the loading of matplotlib.
        from starhull.report import write_table_report

    from starhull.automl import FitOptions, fit_problem, read_problem
    from starhull.cli._scheduler import fitting_on
    from starhull.report import (
        print_evaluation,
        print_json,
        print_line,
        print_result,
        print_task,
        progress_bar,
    )
    from starhull.tables import open_table

    options = FitOptions.pick(
        locals(),
        estimators=None,
        max_models=None if max_models == "any" else int(max_models),
        latency_budget=latency_budget and latency_budget / 1e6,
        n_jobs=jobs,
    )
    with fitting_on(scheduler):
        fresh = None if test is None else open_table(test, **asdict(reading))
        problem = read_problem(open_table(table, **asdict(reading)), fresh, options)
        if not json:
            print_task(problem.data.schema, len(problem.data.y), problem.data.notes, brief=True)
        with progress_bar() as advance:
            model = fit_problem(problem, options, advance)
            model.save(output)
    if report is not None:
        write_table_report(model, report, inf if clock is None else clock.left + kept)
    if json:
        print_json(model, output)
    else:
        print_result(model.summary)
        if model.held_out is not None:
            print()
            print_evaluation(model.held_out, model.summary, held_out=True)
        print_line(f"Saved {output}" + (f" and {report}" if report else ""))


def _seconds_to_work(time_limit: float) -> float:
    """Python takes about half a second to start and to exit, which no clock in it sees."""
    return time_limit - min(0.5, 0.1 * time_limit)


@app.command
def predict(
    model: Path,
    table: Path,
    /,
    *,
    output: Output = None,
    keep: list[str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    reading: Reading = _AS_FOUND,
) -> None:
    """Predict every row of a table, as CSV.

    Parameters
    ----------
    model
        A file that fit saved.
    table
        A CSV, TSV, Parquet or xlsx file with the model's columns.
    output
        The CSV file to write. Default: standard output.
    keep
        A column to copy into the output. Repeat for more.
    positive
        The class that --threshold is for.
    threshold
        Predict that class from this probability up, and otherwise the likeliest other class.
    """
    if output is not None:
        check_csv_output("predict", output, model, table)

    from starhull.report import standard_output
    from starhull.tables import write_csv

    batches = _load(model).predict_batches(
        table, keep or (), positive=positive, threshold=threshold, **asdict(reading)
    )
    write_csv(output or standard_output(), batches)


@app.command
def evaluate(
    model: Path,
    table: Path,
    /,
    *,
    confidence: Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))] = 0.95,
    report: Path | None = None,
    json: bool = False,
    reading: Reading = _AS_FOUND,
) -> None:
    """Score a model on fresh rows, and bound its gain over the best single model.

    Parameters
    ----------
    model
        A file that fit saved.
    table
        A table with the model's columns and target, whose rows took no part in the fit.
    confidence
        How sure the bound must be. Default: 0.95.
    report
        An HTML page to write, with the verdict and plots.
    json
        Print the result as JSON.
    """
    check_report(report, None, model, table)

    from starhull.report import print_evaluation, print_line, print_object

    loaded = _load(model)
    evaluation = loaded.evaluate(table, confidence, **asdict(reading))
    if report is not None:
        from starhull.report import write_report

        write_report(evaluation, report)
    if json:
        print_object(evaluation.to_json())
    else:
        print_evaluation(evaluation, loaded.summary, held_out=False)
        if report is not None:
            print_line(f"Saved {report}")


@app.command
def show(model: Path, /, *, json: bool = False) -> None:
    """Print a saved model's certificate, columns, leaderboard and members.

    Parameters
    ----------
    model
        A file that fit saved.
    json
        Print them as JSON.
    """
    from starhull.report import print_evaluation, print_json, print_result, print_task

    loaded = _load(model)
    if json:
        print_json(loaded, model)
    else:
        if loaded.held_out is not None:
            print_evaluation(loaded.held_out, loaded.summary, held_out=True)
            print()
        print_task(loaded.schema, loaded.summary.n_rows, loaded.summary.notes, brief=False)
        print_result(loaded.summary)


def _load(path: Path) -> "TableModel":
    from starhull.model import TableModel, load

    model = load(path)
    if not isinstance(model, TableModel):
        raise InputError(
            f"{path} holds an estimator, with no table's columns: open it with starhull.load in "
            "Python, or make a model with starhull fit."
        )
    return model
