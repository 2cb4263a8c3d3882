"""The arguments of `starhull plan`."""

from dataclasses import asdict
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from starhull._runtime import UsageError, option
from starhull.cli._arguments import (
    DEFAULT_READING,
    POSITIVE,
    AnyLossName,
    Json,
    ReadFlags,
    TablePath,
)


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
    json: Json = False,
    reading: ReadFlags = DEFAULT_READING,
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
    """
    from starhull.report import describe_plan, print_blocks, print_object
    from starhull.tables import open_table
    from starhull.theory import plan_for_constants, plan_for_table

    constants = {"lipschitz": lipschitz, "smoothness": smoothness, "loss_at_zero": loss_at_zero}
    if table is None:
        _refuse("needs a table", target=target, loss=loss, task=task, drop=drop)
        if radius is None or (lipschitz is None and smoothness is None):
            raise UsageError(
                "Give a table and --target, or --radius with --lipschitz or --smoothness."
            )
        document = plan_for_constants(excess, radius, **constants)
    else:
        _refuse("comes from the table", **constants)
        if target is None:
            raise UsageError("Name the table's column to predict with --target.")
        source = open_table(table, **asdict(reading))
        document = plan_for_table(source, target, task, drop or (), loss, excess, radius)
    if json:
        print_object(document)
    else:
        print_blocks(describe_plan(document))


def _refuse(reason: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"{option(name)} {reason}: leave it out.")
