"""The plans of `starhull plan`, with their verdict and notes, as plain values."""

from collections.abc import Sequence
from dataclasses import asdict
from math import hypot, inf
from typing import Any

from starhull._runtime import InputError
from starhull.tables import ColumnKinds, Roles, Table, parse_for_training, read_training_rows
from starhull.theory._linear import TableProblem, table_problem
from starhull.theory._plan import plan

_METHODS = {"sgd": "one pass of SGD", "rlm": "a penalised fit (RLM)"}


def plan_for_constants(
    excess: float,
    radius: float,
    lipschitz: float | None,
    smoothness: float | None,
    loss_at_zero: float | None,
) -> dict[str, Any]:
    """The arguments are those of `plan`, with None for its defaults."""
    settings = {
        "excess": excess,
        "radius": radius,
        "lipschitz": inf if lipschitz is None else lipschitz,
        "smoothness": inf if smoothness is None else smoothness,
        "loss_at_zero": 1.0 if loss_at_zero is None else loss_at_zero,
    }
    plans = plan(**settings)
    n_rows, method = plans[0].n_rows, _METHODS[plans[0].method]
    return {
        "verdict": f"With {n_rows:,} row{'s' * (n_rows != 1)}, {method} comes on average within "
        f"{excess:g} of the best loss among weights of norm up to {radius:.4g}.",
        **{name: value if value < inf else None for name, value in settings.items()},
        "plans": [asdict(each) for each in plans],
        "loss": None,
        "table_rows": None,
        "notes": [],
    }


def plan_for_table(
    table: Table,
    target: str,
    task: Any,
    drop: Sequence[str],
    loss: str | None,
    excess: float,
    radius: float | None,
) -> dict[str, Any]:
    """With the constants of a linear model on the table, and by default a fitted one's radius."""
    with parse_for_training(table, target, drop, Roles()) as rows:
        training = read_training_rows(rows, target, task, drop, ColumnKinds(keep_rows=True))
    problem = table_problem(training, loss)
    constants, (n_rows, n_columns) = problem.constants, problem.X.shape
    words = "half the squared error" if problem.loss == "squared_error" else problem.loss
    notes = [
        f"The loss is {words}{' of the standardised target' * problem.is_regression}, for a linear "
        f"model of {n_columns:,} columns: standardised numbers, one-hot categories and a constant.",
        f"The constants are this table's, whose longest row has norm {constants.row_norm:.4g}: "
        "they assume that no new row is more extreme.",
    ]
    if radius is None:
        radius = _fitted_radius(problem)
        notes.append("The radius is an estimate, from a fitted model; --radius sets it.")
    document = plan_for_constants(
        excess, radius, constants.lipschitz, constants.smoothness, constants.loss_at_zero
    )
    return document | {
        "verdict": f"{document['verdict'].removesuffix('.')}; the table has {n_rows:,}.",
        "loss": problem.loss,
        "table_rows": n_rows,
        "notes": [*notes, *training.notes],
    }


def _fitted_radius(problem: TableProblem) -> float:
    # scikit-learn is slow to import, and a plan with a radius does not need it.
    from starhull.estimators import LinearClassifier, LinearRegressor

    kind = LinearRegressor if problem.is_regression else LinearClassifier
    model = kind(problem.loss, fit_intercept=False, tol=1e-3)
    radius = hypot(*model.fit(problem.X, problem.y).coef_.ravel())
    if radius == 0:
        raise InputError("The best linear model has no weights to measure: give --radius.")
    return radius
