"""`fit_table`: from a table and its options to a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from inspect import cleandoc, signature
from typing import Any

from starhull._runtime import Deadline, check_outputs
from starhull.fitting._fit import fit_planned
from starhull.fitting._reading import read_plan
from starhull.fitting.selection._runner import OnProgress, fitting_on
from starhull.model import FitOptions, TableModel
from starhull.tables import ReadOptions, TrainingTable, out_of_fold_kind

# Called with the table once it is read. The fit runs in its context, which may yield a callback.
Watch = Callable[[TrainingTable], AbstractContextManager[OnProgress]]


def fit_table(table: Any, target: str, **keywords: Any) -> TableModel:
    """Cross-validate a portfolio on a table, and keep the winner and its best partner.

    Parameters
    ----------
    table : path or data frame
        A CSV, TSV, Parquet or xlsx file, a folder of Parquet files, "-" for standard input, or a
        pandas or polars frame.
    $options

    Returns
    -------
    TableModel
        It has `predict`, `explain`, `evaluate`, `monitor`, `save`, `summary` and `held_out`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"hours": range(30), "passed": ["no"] * 15 + ["yes"] * 15})
    >>> model = fit_table(table, target="passed")
    >>> model.predict(pd.DataFrame({"hours": [3, 26]}))["prediction"].tolist()
    ['no', 'yes']
    """
    options = FitOptions(target, **keywords)
    return fit_with_options(table, options, Deadline.from_time_limit(options.time_limit))


def fit_with_options(
    table: Any, options: FitOptions, deadline: Deadline, watch: Watch = lambda _: nullcontext()
) -> TableModel:
    predictions = options.save_predictions, out_of_fold_kind(options.target)
    check_outputs([table, options.test], options.force, save_predictions=predictions)
    with fitting_on(options.scheduler, options.insecure):
        plan = read_plan(table, options, deadline)
        with watch(plan.table) as on_progress:
            return fit_planned(plan, on_progress).with_inputs(table, options.test)


def _show_options(function: Any) -> None:
    """Lists the fields of FitOptions in the function's signature and docstring, for `help`."""
    declared = signature(function)
    options = [p.replace(annotation=p.empty) for p in signature(FitOptions).parameters.values()]
    function.__signature__ = declared.replace(parameters=[declared.parameters["table"], *options])
    helps = (cleandoc(kind.__doc__ or "").split("-\n")[-1] for kind in (FitOptions, ReadOptions))
    function.__doc__ = cleandoc(function.__doc__ or "").replace("$options", "\n".join(helps))


_show_options(fit_table)
