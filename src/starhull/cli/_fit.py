"""`starhull fit`. Like every subcommand, it imports what it needs when it runs."""

from dataclasses import asdict
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from starhull._runtime import Deadline, UsageError, check_outputs
from starhull.cli._arguments import (
    DEFAULT_READING,
    POSITIVE,
    Amount,
    CountOrAny,
    Force,
    Fraction,
    Jobs,
    LossName,
    MetricName,
    Output,
    ReadOptions,
    TablePath,
    TargetRange,
)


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
    max_weight: Amount = None,
    group: str | None = None,
    time: str | None = None,
    independent: bool = False,
    exposure: str | None = None,
    increasing: list[str] | None = None,
    decreasing: list[str] | None = None,
    family: Literal["linear", "additive"] | None = None,
    false_positive_cost: Amount = None,
    false_negative_cost: Amount = None,
    positive: str | None = None,
    log_target: bool = False,
    loss: LossName = None,
    metric: MetricName = None,
    max_models: CountOrAny = "2",
    latency_budget: Annotated[float | None, POSITIVE] = None,
    holdout: Fraction = None,
    test: TablePath | None = None,
    target_range: TargetRange = None,
    time_limit: Annotated[float | None, POSITIVE] = None,
    cache: Path | None = None,
    jobs: Jobs = None,
    scheduler: str | None = None,
    insecure: bool = False,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))] = 0,
    save_predictions: Path | None = None,
    background_rows: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 64,
    keep_rows: bool = False,
    report: Path | None = None,
    force: Force = False,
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
    independent
        Take the rows as independent, as for a test set drawn at random. Default: with no --group or
        --time, look for copies, repeated entities and an order in time.
    exposure
        The column, such as years insured, that multiplies the predicted mean. It makes poisson the
        default loss.
    increasing
        A column with which the prediction, or the positive class's probability, may only rise.
        Repeat for more.
    decreasing
        A column with which it may only fall. Repeat for more.
    family
        Ship one model of this kind, and print its coefficients or its curves.
    false_positive_cost
        What it costs to predict the positive class wrongly. With either cost, the threshold that
        costs least is chosen and saved. One that is left out is 1.
    false_negative_cost
        What it costs to miss the positive class.
    positive
        The class that costs, monotone columns and metrics are about. The first two need it, unless
        the labels are 0/1, false/true or no/yes.
    log_target
        Fit and score the target's logarithm. Predictions are in the target's units.
    loss
        What to minimise. For classes: log_loss (default) or brier. For numbers: squared_error
        (default), absolute_error, huber, huber:2.5, poisson, gamma, tweedie:1.5, quantile:0.9 or
        rmsle.
    metric
        Ship the winner alone if the mixture loses to it on this, such as roc_auc, accuracy or mae.
    max_models
        The most models to ship: a number, or any. Default: 2.
    latency_budget
        The most microseconds that the shipped models may take together, for one record.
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
        The address of a Dask scheduler, whose workers then run the fits. Off this machine it must
        start with tls://.
    insecure
        Allow any --scheduler, though the table then crosses the network without encryption.
    seed
        With no time limit or latency budget, the same seed gives the same model. Default: 0.
    save_predictions
        A CSV, Parquet or xlsx file for each candidate's out-of-fold predictions, which blend reads.
    background_rows
        Made-up rows that the model file keeps for explain. Give 0 to keep none. Default: 64.
    keep_rows
        Let the model file hold real training rows, and names and words that occur once.
    report
        An HTML page to write, with the verdict and plots.
    json
        Print the result as JSON.
    """
    stem = "model" if str(table) == "-" else Path(table.absolute().name.removesuffix(".gz")).stem
    output = output or Path(f"{stem}.starhull")
    if scheduler is not None and jobs is not None:
        raise UsageError("--scheduler uses every thread of the cluster: leave out --jobs.")

    deadline = Deadline(inf if time_limit is None else _seconds_to_work(time_limit))

    from starhull.model import model_kind
    from starhull.report import REPORT, seconds_for_report
    from starhull.tables import out_of_fold_kind

    check_outputs(
        [table, test],
        force,
        output=(output, model_kind(target)),
        report=(report, REPORT),
        save_predictions=(save_predictions, out_of_fold_kind(target)),
    )
    for_report = seconds_for_report(time_limit) if report and time_limit else 0.0
    if report is not None:
        # Before the fit, so that the time limit counts the loading of matplotlib.
        from starhull.report import write_table_report

    from starhull.fitting import fit_table
    from starhull.report import print_fit, print_json, print_line, print_task, progress_bar

    def watch(training: Any) -> Any:
        if not json:
            print_task(training.schema, len(training.data), training.notes, brief=True)
        return progress_bar()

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
        independent=independent,
        exposure=exposure,
        increasing=increasing or (),
        decreasing=decreasing or (),
        family=family,
        positive=positive,
        false_positive_cost=false_positive_cost,
        false_negative_cost=false_negative_cost,
        background_rows=background_rows,
        keep_rows=keep_rows,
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
        scheduler=scheduler,
        insecure=insecure,
        random_state=seed,
        save_predictions=save_predictions,
        force=force,
        **asdict(reading),
        _watch=watch,
    )
    model.save(output, force=force)
    if report is not None:
        # The fit does not count its compiling, which this deadline has seen.
        write_table_report(model, report, max(deadline.seconds_left, for_report), force)
    if json:
        print_json(model, output)
    else:
        print_fit(model)
        saved = filter(None, (output, save_predictions, report))
        print_line(f"Saved {', '.join(map(str, saved))}")


def _seconds_to_work(time_limit: float) -> float:
    """Python takes about half a second to start and to exit, which no clock in it sees."""
    return time_limit - min(0.5, 0.1 * time_limit)
