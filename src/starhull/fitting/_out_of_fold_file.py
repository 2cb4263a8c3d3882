"""`save_predictions`: each candidate's out-of-fold predictions, as a table that `blend` reads."""

import numpy as np

from starhull._runtime import Destination
from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._selection import Selection
from starhull.tables import (
    out_of_fold_file_kind,
    out_of_fold_headers,
    warn_of_apostrophes,
    write_table,
)


def save_predictions(selection: Selection, plan: FitPlan) -> None:
    """Writes each candidate's out-of-fold predictions, in the table's order and target's units."""
    path = plan.options.save_predictions
    assert path is not None
    schema, target, out_of_fold = plan.training.schema, selection.target, selection.out_of_fold
    roles = {
        schema.target: plan.task.to_table_values(target.y),
        plan.options.weight: target.sample_weight,
        plan.options.exposure: target.exposure,
    }
    if plan.options.group is not None:
        roles[plan.options.group] = np.array(plan.training.group_names)[target.groups]
    columns = {}
    for name, values in (
        ("row", plan.training.positions[out_of_fold.rows]),
        ("fold", out_of_fold.splits),
    ):
        while name in roles:
            name = f"_{name}"
        columns[name] = values + 1
    columns |= {name: values for name, values in roles.items() if name and values is not None}
    for name, prediction in selection.predictions.items():
        outputs = plan.task.as_outputs(plan.objective.clip(prediction)).T
        columns |= zip(out_of_fold_headers(name, schema.classes), outputs, strict=True)
    order = np.argsort(out_of_fold.rows)
    destination = Destination(path, out_of_fold_file_kind(schema.target), plan.options.force)
    escaped = write_table(destination, [{name: values[order] for name, values in columns.items()}])
    # `blend` reads escaped labels back, but a join on the groups would lose rows.
    groups = [name for name in escaped if name == plan.options.group]
    warn_of_apostrophes(groups, "Write .parquet or .xlsx")
