"""The subcommands' arguments. Each imports what it needs when it runs."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from starhull import __version__
from starhull._errors import InputError
from starhull.cli._output import check_output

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


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """Options of every command that reads a table.

    Parameters
    ----------
    encoding
        The encoding of a text file that is not UTF-8, such as cp1252.
    decimal
        The decimal mark, a point or a comma, if the cells leave it open.
    date_order
        Day or month first, if the dates leave it open.
    """

    encoding: str | None = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False)] = None
    date_order: Literal["dmy", "mdy"] | None = None


_AS_FOUND = Reading()
_OTHER_FORMATS = (".parquet", ".tsv", ".xlsx", ".xls", ".json", ".gz", ".zip", ".starhull")


@app.command
def fit(
    table: Path,
    /,
    *,
    target: str,
    output: Output = None,
    task: Literal["classification", "regression"] | None = None,
    drop: list[str] | None = None,
    loss: LossName | None = None,
    max_models: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 2,
    holdout: float | None = None,
    test: Path | None = None,
    target_range: tuple[float, float] | None = None,
    time_limit: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    cache: Path | None = None,
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    scheduler: str | None = None,
    seed: int = 0,
    json: bool = False,
    reading: Reading = _AS_FOUND,
) -> None:
    """Try several models on a table, and save the two to ship.

    Parameters
    ----------
    table
        A CSV, TSV or Parquet file.
    target
        The column to predict.
    output
        The model file. Default: the table's name with .starhull, in this folder.
    task
        Default: inferred from the target.
    drop
        A column to leave out. Repeat for more.
    loss
        What to minimise. Default: log_loss or squared_error.
    max_models
        The most models to ship. Default: 2.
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
        The same seed gives the same model. Default: 0.
    json
        Print the result as JSON.
    """
    output = output or Path(f"{table.stem}.starhull")
    check_output(output, table, *([] if test is None else [test]))
    if scheduler is not None and jobs is not None:
        raise InputError("--scheduler uses every thread of the cluster: leave out --jobs.")

    from starhull._clock import Clock

    clock = None if time_limit is None else Clock(time_limit)

    from starhull.cli._scheduler import fitting_on
    from starhull.report._evaluation import print_evaluation
    from starhull.report._json import print_json
    from starhull.report._progress import progress_bar
    from starhull.report._terminal import print_line, print_result, print_task
    from starhull.tables import open_table
    from starhull.tabular._fit import check_seed, fit_training
    from starhull.tabular._holdout import read_apart

    with fitting_on(scheduler):
        data, reserve = read_apart(
            open_table(table, **asdict(reading)),
            target,
            task=task,
            drop=drop or (),
            holdout=holdout,
            test=None if test is None else open_table(test, **asdict(reading)),
            seed=check_seed(seed),
        )
        if not json:
            print_task(data.schema, len(data.y), data.notes, brief=True)
        with progress_bar() as advance:
            model = fit_training(
                data,
                reserve,
                loss=loss,
                max_models=max_models,
                target_range=target_range,
                clock=clock,
                cache=cache,
                n_jobs=jobs,
                seed=seed,
                on_progress=advance,
            )
            model.save(output)
    if json:
        print_json(model, output)
    else:
        print_result(model.summary)
        if model.held_out is not None:
            print()
            print_evaluation(model.held_out, model.summary, held_out=True)
        print_line(f"Saved {output}")


@app.command
def predict(
    model: Path,
    table: Path,
    /,
    *,
    output: Output = None,
    keep: list[str] | None = None,
    reading: Reading = _AS_FOUND,
) -> None:
    """Predict every row of a table, as CSV.

    Parameters
    ----------
    model
        A file that fit saved.
    table
        A CSV, TSV or Parquet file with the model's columns.
    output
        The CSV file to write. Default: standard output.
    keep
        A column to copy into the output. Repeat for more.
    """
    if output is not None:
        check_output(output, model, table)
        if output.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"predict writes CSV, not {output.suffix}. Give -o a name with .csv.")

    from starhull.report._text import standard_output
    from starhull.tables import write_csv

    batches = _load(model).predict_batches(table, keep=keep or (), **asdict(reading))
    write_csv(output or standard_output(), batches)


@app.command
def evaluate(
    model: Path,
    table: Path,
    /,
    *,
    confidence: Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))] = 0.95,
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
    json
        Print the result as JSON.
    """
    from starhull.report._evaluation import print_evaluation
    from starhull.report._json import print_object

    loaded = _load(model)
    evaluation = loaded.evaluate(table, confidence, **asdict(reading))
    if json:
        print_object(evaluation.to_json())
    else:
        print_evaluation(evaluation, loaded.summary, held_out=False)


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
    from starhull.report._evaluation import print_evaluation
    from starhull.report._json import print_json
    from starhull.report._terminal import print_result, print_task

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
