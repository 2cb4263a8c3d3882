"""The subcommands' arguments. Each imports what it needs when it runs."""

from dataclasses import asdict, dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from starhull._runtime import Deadline, InputError, UsageError
from starhull.cli._output import (
    check_distinct,
    check_model_output,
    check_report,
    check_table_output,
    seconds_for_report,
)
from starhull.losses import REGISTRY

if TYPE_CHECKING:
    from starhull.model import TableModel

TablePath = Annotated[Path, Parameter(allow_leading_hyphen=True)]  # - is standard input.
Output = Annotated[Path | None, Parameter(alias="-o")]
Confidence = Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))]
MaxWeight = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=inf))]
POSITIVE = Parameter(validator=validators.Number(gt=0))


def _is_encoding(_: type, name: str | None) -> None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError):
        raise ValueError("Must be a known encoding, such as cp1252 or utf-16.") from None


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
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
    encoding: Annotated[str | None, Parameter(validator=_is_encoding)] = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False)] = None
    date_order: Literal["dmy", "mdy"] | None = None


DEFAULT_READING = ReadOptions()


def _is_count_or_any(_: type, text: str) -> None:
    if text != "any" and not (text.isdecimal() and int(text) > 0):
        raise ValueError("Must be a whole number from 1 up, or any.")


def _is_metric(_: type, name: str | None) -> None:
    from starhull.model import METRICS

    if name is not None and name not in METRICS:
        raise ValueError(f"Must be one of {', '.join(METRICS)}.")


def _is_loss(_: type, name: str | None, for_tables: bool = True) -> None:
    from starhull.losses import resolve_loss

    entries = [entry for entry in REGISTRY if entry.name and entry.for_tables >= for_tables]
    if name is None:
        return
    if name.partition(":")[0] not in (entry.name for entry in entries):
        names = (f"{e.name}:{e.parameter.upper()}" if e.parameter else e.name for e in entries)
        raise ValueError(f"Must be one of {', '.join(map(str, names))}.")
    resolve_loss(name)


def _is_fraction(_: type, value: float | None) -> None:
    if value is not None and not 0 < value < 1:
        raise ValueError("Must be a fraction between 0 and 1, such as 0.2.")


def _is_range(_: type, ends: tuple[float, float] | None) -> None:
    if ends is not None and not ends[0] < ends[1]:
        raise ValueError("Must be LOW HIGH, with LOW under HIGH.")


TargetRange = Annotated[tuple[float, float] | None, Parameter(validator=_is_range)]
CountOrAny = Annotated[str, Parameter(validator=_is_count_or_any)]
LossName = Annotated[str | None, Parameter(validator=_is_loss)]
AnyLossName = Annotated[str | None, Parameter(validator=partial(_is_loss, for_tables=False))]
MetricName = Annotated[str | None, Parameter(validator=_is_metric)]


def fit(
    table: TablePath,
    /,
    *,
    target: str,
    output: Output = None,
    task: Literal["classification", "regression"] | None = None,
    drop: list[str] | None = None,
    categorical: list[str] | None = None,
    text: list[str] | None = None,
    weight: str | None = None,
    max_weight: MaxWeight = None,
    group: str | None = None,
    time: str | None = None,
    exposure: str | None = None,
    increasing: list[str] | None = None,
    decreasing: list[str] | None = None,
    family: Literal["linear", "additive"] | None = None,
    log_target: bool = False,
    loss: LossName = None,
    metric: MetricName = None,
    max_models: CountOrAny = "2",
    latency_budget: Annotated[float | None, POSITIVE] = None,
    holdout: Annotated[float | None, Parameter(validator=_is_fraction)] = None,
    test: TablePath | None = None,
    target_range: TargetRange = None,
    time_limit: Annotated[float | None, POSITIVE] = None,
    cache: Path | None = None,
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    scheduler: str | None = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))] = 0,
    save_predictions: Path | None = None,
    report: Path | None = None,
    json: bool = False,
    reading: ReadOptions = DEFAULT_READING,
) -> None:
    """Try several models on a table, and save the two to ship.

    Parameters
    ----------
    table
        A CSV, TSV, Parquet or xlsx file, a folder of Parquet files, or - for standard input.
    target
        The column to predict.
    output
        The model file. Default: the table's name with .starhull, in this folder.
    task
        Default: inferred from the target.
    drop
        A column to leave out. Repeat for more.
    categorical
        A column to read as categories, such as an id that is a number. Repeat for more.
    text
        A column to read as free text. Most are found without this. Repeat for more.
    weight
        The column of row weights.
    max_weight
        A weight that no row can exceed. Default: certificates cap weights at the largest fitted.
    group
        The column that names related rows, such as a customer's. They stay in one fold.
    time
        The column of dates or numbers that orders the rows. Splits then train on the past only.
    exposure
        The column, such as years insured, that multiplies the predicted mean. It makes poisson the
        default loss.
    increasing
        A column with which the prediction, or the second class's probability, may only rise.
        Repeat for more.
    decreasing
        A column with which it may only fall. Repeat for more.
    family
        Ship one model of this kind, and print its coefficients or its curves.
    log_target
        Fit and score the target's logarithm. Predictions are in the target's units.
    loss
        What to minimise. For classes: log_loss (default) or brier. For numbers: squared_error
        (default), absolute_error, huber, poisson, gamma, tweedie:1.5, quantile:0.9 or rmsle.
    metric
        Ship the winner alone if the mixture loses to it on this, such as roc_auc, accuracy or mae.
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
    save_predictions
        A CSV, Parquet or xlsx file for each candidate's out-of-fold predictions, which blend reads.
    report
        An HTML page to write, with the verdict and plots.
    json
        Print the result as JSON.
    """
    stem = "model" if str(table) == "-" else Path(table.absolute().name.removesuffix(".gz")).stem
    output = output or Path(f"{stem}.starhull")
    check_model_output(output, table, test)
    check_report(report, output, table, test)
    if save_predictions is not None:
        check_table_output(save_predictions, table, test, option="--save-predictions")
        check_distinct(save_predictions, output, "--save-predictions")
    if scheduler is not None and jobs is not None:
        raise UsageError("--scheduler uses every thread of the cluster: leave out --jobs.")

    deadline = Deadline(inf if time_limit is None else _seconds_to_work(time_limit))
    for_report = seconds_for_report(time_limit) if report and time_limit else 0.0
    if report is not None:
        # Before the fit, so that the time limit counts the loading of matplotlib.
        from starhull.report import write_table_report

    from starhull.automl import fit_table
    from starhull.cli._scheduler import fitting_on
    from starhull.report import print_fit, print_json, print_line, print_task, progress_bar

    def watch(found: Any) -> Any:
        if not json:
            print_task(found.schema, len(found.data), found.notes, brief=True)
        return progress_bar()

    with fitting_on(scheduler):
        model = fit_table(
            table,
            target,
            task=task,
            drop=drop or (),
            categorical=categorical or (),
            text=text or (),
            weight=weight,
            max_weight=max_weight,
            group=group,
            time=time,
            exposure=exposure,
            increasing=increasing or (),
            decreasing=decreasing or (),
            family=family,
            log_target=log_target,
            loss=loss,
            metric=metric,
            max_models=None if max_models == "any" else int(max_models),
            latency_budget=latency_budget and latency_budget / 1e6,
            holdout=holdout,
            test=table if test == table else test,
            target_range=target_range,
            time_limit=time_limit and max(deadline.seconds_left - for_report, 1e-3),
            cache=cache,
            n_jobs=jobs,
            random_state=seed,
            save_predictions=save_predictions,
            **asdict(reading),
            _watch=watch,
        )
    model.save(output)
    if report is not None:
        # The fit does not count its compiling, which this deadline has seen.
        write_table_report(model, report, max(deadline.seconds_left, for_report))
    if json:
        print_json(model, output)
    else:
        print_fit(model)
        saved = filter(None, (output, save_predictions, report))
        print_line(f"Saved {', '.join(map(str, saved))}")


def _seconds_to_work(time_limit: float) -> float:
    """Python takes about half a second to start and to exit, which no clock in it sees."""
    return time_limit - min(0.5, 0.1 * time_limit)


def predict(
    model: Path,
    table: TablePath,
    /,
    *,
    output: Output = None,
    keep: list[str] | None = None,
    positive: str | None = None,
    threshold: Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))] = None,
    reading: ReadOptions = DEFAULT_READING,
) -> None:
    """Predict every row of a table.

    Parameters
    ----------
    model
        A file that fit saved.
    table
        A table with the model's columns.
    output
        The CSV, Parquet or xlsx file to write. Default, or -: CSV on standard output.
    keep
        A column to copy into the output. Repeat for more.
    positive
        The class that --threshold is for.
    threshold
        Predict that class from this probability up, and otherwise the likeliest other class.
    """
    if str(output) == "-":
        output = None
    if output is not None:
        check_table_output(output, model, table)

    from starhull.report import standard_output
    from starhull.tables import write_table

    batches = _load(model).predict_batches(
        table, keep or (), positive=positive, threshold=threshold, **asdict(reading)
    )
    write_table(output or standard_output(), batches)


def evaluate(
    model: Path,
    table: TablePath,
    /,
    *,
    confidence: Confidence = 0.95,
    max_weight: MaxWeight = None,
    report: Path | None = None,
    json: bool = False,
    reading: ReadOptions = DEFAULT_READING,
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
    max_weight
        A weight that no row can exceed. Default: the fit's, or else the bound caps weights at the
        largest that was fitted.
    report
        An HTML page to write, with the verdict and plots.
    json
        Print the result as JSON.
    """
    check_report(report, None, model, table)

    from starhull.report import print_evaluation, print_line, print_object

    loaded = _load(model)
    evaluation = loaded.evaluate(table, confidence, max_weight=max_weight, **asdict(reading))
    if report is not None:
        from starhull.report import write_report

        write_report(evaluation, report)
    if json:
        print_object(evaluation.to_json())
    else:
        print_evaluation(evaluation, loaded.summary, held_out=False)
        if report is not None:
            print_line(f"Saved {report}")


def show(model: Path, /, *, json: bool = False) -> None:
    """Print a saved model's certificate, columns, leaderboard and members.

    Parameters
    ----------
    model
        A file that fit saved.
    json
        Print them as JSON.
    """
    from starhull.report import print_evaluation, print_json, print_result, print_task, print_terms

    loaded = _load(model)
    if json:
        print_json(loaded, model)
    else:
        if loaded.held_out is not None:
            print_evaluation(loaded.held_out, loaded.summary, held_out=True)
            print()
        print_task(loaded.schema, loaded.summary.n_rows, loaded.summary.notes, brief=False)
        print_result(loaded.summary)
        print_terms(loaded.summary, loaded.schema.classes is not None)


def _load(path: Path) -> "TableModel":
    from starhull.model import TableModel, load

    model = load(path)
    model = getattr(model, "model", model)  # A saved TableClassifier or TableRegressor has one.
    if not isinstance(model, TableModel):
        raise InputError(
            f"{path} holds an estimator, with no table's columns: open it with starhull.load in "
            "Python, or make a model with starhull fit."
        )
    return model
