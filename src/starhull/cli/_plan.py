"""The arguments of `starhull plan`."""

from dataclasses import asdict
from math import hypot, inf
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from starhull._runtime import InputError, UsageError, option
from starhull.cli._arguments import DEFAULT_READING, POSITIVE, AnyLossName, ReadOptions, TablePath

if TYPE_CHECKING:
    from starhull.theory import TableProblem


def plan(
    table: TablePath | None = None,
    /,
    *,
    excess: Annotated[float, POSITIVE],
    radius: Annotated[float | None, POSITIVE] = None,
    lipschitz: Annotated[float | None, POSITIVE] = None,
    smoothness: Annotated[float | None, POSITIVE] = None,
    loss_at_zero: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
    target: str | None = None,
    loss: AnyLossName = None,
    task: Literal["classification", "regression"] | None = None,
    drop: list[str] | None = None,
    json: bool = False,
    reading: ReadOptions = DEFAULT_READING,
) -> None:
    """Print the rows, penalty and step that a convex model needs for a given excess loss.

    Parameters
    ----------
    table
        A table to take a linear model's constants from.
    excess
        How far the expected loss may lie above the best.
    radius
        The greatest norm of the weights to compete with. Default, with a table: a fitted model's.
    lipschitz
        Without a table: the loss's Lipschitz constant in the weights.
    smoothness
        Without a table: the Lipschitz constant of its gradient.
    loss_at_zero
        Without a table: the most that a smooth loss can be at the weights 0. Default: 1.
    target
        The table's column to predict.
    loss
        With a table: such as hinge or huber. Default: log_loss or squared_error.
    task
        Default: inferred from the target.
    drop
        A column to leave out. Repeat for more.
    json
        Print the result as JSON.
    """
    from starhull import theory
    from starhull.report import print_plans
    from starhull.tables import open_table, read_training
    from starhull.theory import table_problem

    problem, notes = None, []
    if table is None:
        _refuse("needs a table", target=target, loss=loss, task=task, drop=drop)
        if radius is None or (lipschitz is None and smoothness is None):
            raise UsageError(
                "Give a table and --target, or --radius with --lipschitz or --smoothness."
            )
    else:
        given = {"lipschitz": lipschitz, "smoothness": smoothness, "loss_at_zero": loss_at_zero}
        _refuse("comes from the table", **given)
        if target is None:
            raise UsageError("Name the table's column to predict with --target.")
        source = open_table(table, **asdict(reading))
        found = read_training(source, target, task=task, drop=drop or ())
        problem, notes = table_problem(found, loss), found.notes
        lipschitz, smoothness, loss_at_zero = (getattr(problem.constants, name) for name in given)
        if radius is None:
            radius = _fitted_radius(problem)
            notes = ["The radius is an estimate, from a fitted model; --radius sets it.", *notes]
    settings = {
        "excess": excess,
        "radius": radius,
        "lipschitz": inf if lipschitz is None else lipschitz,
        "smoothness": inf if smoothness is None else smoothness,
        "loss_at_zero": 1.0 if loss_at_zero is None else loss_at_zero,
    }
    print_plans(theory.plan(**settings), settings, problem, notes, as_json=json)


def _refuse(reason: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"{option(name)} {reason}: leave it out.")


def _fitted_radius(problem: "TableProblem") -> float:
    from starhull.estimators import LinearClassifier, LinearRegressor

    kind = LinearRegressor if problem.is_regression else LinearClassifier
    model = kind(problem.loss, fit_intercept=False, tol=1e-3)
    radius = hypot(*model.fit(problem.X, problem.y).coef_.ravel())
    if radius == 0:
        raise InputError("The best linear model has no weights to measure: give --radius.")
    return radius
