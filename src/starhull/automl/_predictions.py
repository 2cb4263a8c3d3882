"""Saving every candidate's out-of-fold predictions, for `blend` or for the user's own analysis."""

import numpy as np

from starhull.automl._options import FitOptions
from starhull.automl._task import TableTask
from starhull.selection import Selection
from starhull.tables import out_of_fold_headers, write_table


def save_predictions(selection: Selection, task: TableTask, options: FitOptions) -> None:
    """A row for each validated row of the table, in the table's order and the target's units."""
    assert options.save_predictions is not None
    schema, target, held_out = task.table.schema, selection.target, selection.held_out
    in_units = np.exp if options.log_target else np.asarray
    given = {
        schema.target: in_units(target.y)
        if schema.classes is None
        else np.array(schema.classes)[target.y],
        options.roles.weight: target.sample_weight,
        options.roles.group: target.groups
        if target.groups is None
        else np.array(task.table.group_names)[target.groups],
    }
    columns = {}
    for name, values in (("row", task.table.positions[held_out.rows]), ("fold", held_out.splits)):
        while name in given:
            name = f"_{name}"
        columns[name] = values + 1
    columns |= {name: values for name, values in given.items() if name and values is not None}
    for name, prediction in selection.predictions.items():
        if target.n_classes == 2:
            prediction = np.column_stack([1 - prediction, prediction])
        own = in_units(task.objective.clip(prediction)).reshape(len(target), -1).T
        columns |= zip(out_of_fold_headers(name, schema.classes), own, strict=True)
    order = np.argsort(held_out.rows)
    write_table(
        options.save_predictions, [{name: values[order] for name, values in columns.items()}]
    )
