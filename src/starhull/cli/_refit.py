"""`starhull refit`. Like every subcommand, it imports what it needs when it runs."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from starhull._runtime import FLAGS, check_outputs
from starhull.cli._arguments import (
    DEFAULT_READING,
    Force,
    Jobs,
    Json,
    ModelPath,
    Output,
    ReadFlags,
    Report,
    TablePath,
)
from starhull.cli._fit import announce, print_model


def refit(
    model: ModelPath,
    table: TablePath,
    /,
    *,
    output: Output = None,
    drop: tuple[str, ...] = (),
    holdout: float | None = None,
    test: Path | None = None,
    n_jobs: Annotated[Jobs, Parameter(name=FLAGS["n_jobs"])] = None,
    report: Report = None,
    force: Force = False,
    json: Json = False,
    reading: ReadFlags = DEFAULT_READING,
) -> None:
    """Train a model's members again on new rows, with the options of its fit.

    It renews their weights, the intervals and any threshold. It is also how a model learns from
    the rows that fit --holdout kept back.

    Parameters
    ----------
    table
        All the rows to learn from, old and new, with the columns of the fit.
    output
        The new model file. Default: the old one's name with -refit, in the same folder.
    drop
        A column that the fit did not have, to leave out. Repeat for more.
    holdout
        The fraction of rows to keep back, and to score the new model on. Default: none.
    test
        Another table to score it on.
    n_jobs
        Fits to run at once. By default there is one for each core.
    """
    from starhull.model import load_table_model, model_file_kind
    from starhull.report import REPORT

    old, output = load_table_model(model), output or model.with_name(f"{model.stem}-refit.starhull")
    kind = model_file_kind(old.schema.target)
    check_outputs([model, table, test], force, output=(output, kind), report=(report, REPORT))

    from starhull.fitting import refit_table

    given = {"drop": drop, "holdout": holdout, "test": test, "n_jobs": n_jobs, **asdict(reading)}
    given = {name: value for name, value in given.items() if value is not None}
    new = refit_table(old, table, given, partial(announce, json))
    new.save(output, force=force)
    if report is not None:
        from starhull.report import write_report

        write_report(new, report, force=force)
    print_model(new, json, output, report)
