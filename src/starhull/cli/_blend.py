"""The arguments of `starhull blend`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from starhull._runtime import check_outputs
from starhull.cli._arguments import (
    DEFAULT_READING,
    Confidence,
    Force,
    Json,
    LossName,
    MaxModels,
    MetricName,
    Output,
    ReadFlags,
    Report,
    TablePath,
    Verbatim,
)


def blend(
    *files: Annotated[Path, Parameter(json_list=False)],
    truth: TablePath,
    target: str,
    id_: Annotated[str | None, Parameter(name="--id")] = None,
    test: Annotated[list[Path] | None, Parameter(consume_multiple=True, json_list=False)] = None,
    output: Output = None,
    sample: Path | None = None,
    verbatim: Verbatim = False,
    column: str | None = None,
    positive: str | None = None,
    weight: str | None = None,
    group: str | None = None,
    fold: str | None = None,
    task: Literal["classification", "regression"] | None = None,
    log_target: bool = False,
    loss: LossName = None,
    metric: MetricName = None,
    max_models: MaxModels = 2,
    target_range: tuple[float, float] | None = None,
    bound: Literal["pooled", "per-fold", "holdout"] = "pooled",
    confidence: Confidence = 0.95,
    report: Report = None,
    force: Force = False,
    json: Json = False,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Mix any models from their prediction files, and write a submission.

    Parameters
    ----------
    files
        Out-of-fold predictions, one model a file: CSV, TSV, Parquet or .npy. A file from
        fit --save-predictions holds several, and can be the truth too.
    truth
        A table with the true target of the same rows.
    target
        Its column that the files predict.
    id_
        The column that matches rows. Without it, files must be in the truth's order.
    test
        The same models' test predictions, paired by name: oof_x.csv with test_x.csv, oof/x.csv
        with test/x.csv, or x/oof.csv with x/test.csv.
    output
        The CSV, Parquet or xlsx file to blend the test predictions into.
    sample
        A sample submission, whose ids, order and headers the output takes. Default: a test file.
    column
        The column of predictions, in files that leave it open.
    positive
        The class that a lone probability is of. Needed unless the labels are like 0 and 1.
    weight
        The truth's column of row weights.
    group
        The truth's column of groups, whose rows depend on each other.
    fold
        The truth's column that says in which fold each row was held out.
    task
        Default: inferred from the target.
    log_target
        Mix and score logarithms. The files, and the submission, are in the target's own units.
    loss
        What to minimise. For classes: log_loss (default) or brier. For numbers: squared_error
        (default), absolute_error, huber, huber:2.5, poisson, gamma, tweedie:1.5, quantile:0.9 or
        rmsle.
    metric
        Keep the winner alone if the mixture loses to it on this, such as roc_auc, accuracy or mae.
    max_models
        The most models to mix: a number, or any. Default: 2.
    target_range
        LOW HIGH, which no regression target can leave. Predictions are clipped to it.
    bound
        The certificate: a heuristic from pooled folds (default), a bound per fold, or one for
        rows that no model was fitted on.
    confidence
        How sure the bound must be. Default: 0.95.
    """
    from starhull.fitting import blend_files
    from starhull.model import FitOptions
    from starhull.report import (
        REPORT,
        describe_blend,
        file_progress,
        print_blocks,
        print_line,
        print_object,
    )
    from starhull.tables import SUBMISSION

    inputs = (*files, truth, *(test or ()), sample)
    check_outputs(inputs, force, output=(output, SUBMISSION), report=(report, REPORT))
    options = FitOptions(
        target,
        task=task,
        weight=weight,
        group=group,
        positive=positive,
        log_target=log_target,
        loss=loss,
        metric=metric,
        max_models=max_models,
        target_range=target_range,
        force=force,
        **asdict(reading),
    )
    with file_progress() as advance:
        result = blend_files(
            files,
            truth,
            options,
            id_=id_,
            fold=fold,
            column=column,
            tests=test or (),
            sample=sample,
            output=output,
            verbatim=verbatim,
            bound=bound,
            confidence=confidence,
            on_progress=advance,
        )
    if report is not None:
        from starhull.report import write_page

        write_page(result, report, force)
    if json:
        print_object(result.to_json())
    else:
        print_blocks(describe_blend(result))
        if result.output is not None:
            sources = ", ".join(str(result.test_files[name]) for name in result.summary.members)
            print_line(f"Saved {result.output}, from {sources}")
        if report is not None:
            print_line(f"Saved {report}")
