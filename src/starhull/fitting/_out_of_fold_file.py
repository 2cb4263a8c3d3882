"""`save_predictions`: each candidate's out-of-fold predictions, as a table that `blend` reads."""

import numpy as np

from starhull._runtime import Destination
from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._selection import Selection
from starhull.tables import out_of_fold_headers, out_of_fold_kind, warn_of_apostrophes, write_table


def save_predictions(selection: Selection, plan: FitPlan) -> None:
    """Writes each candidate's out-of-fold predictions, in the table's order and target's units."""
    path = plan.options.save_predictions
    assert path is not None
    schema, target, held_out = plan.table.schema, selection.target, selection.held_out
    roles = {
        schema.target: plan.task.as_typed(target.y),
        plan.options.weight: target.sample_weight,
        plan.options.exposure: target.exposure,
    }
    if plan.options.group is not None:
        roles[plan.options.group] = np.array(plan.table.group_names)[target.groups]
    columns = {}
    for name, values in (("row", plan.table.positions[held_out.rows]), ("fold", held_out.splits)):
        while name in roles:
            name = f"_{name}"
        columns[name] = values + 1
    columns |= {name: values for name, values in roles.items() if name and values is not None}
    for name, prediction in selection.predictions.items():
        outputs = plan.task.as_outputs(plan.objective.clip(prediction)).T
        columns |= zip(out_of_fold_headers(name, schema.classes), outputs, strict=True)
    order = np.argsort(held_out.rows)
    destination = Destination(path, out_of_fold_kind(schema.target), plan.options.force)
    escaped = write_table(destination, [{name: values[order] for name, values in columns.items()}])
    # `blend` reads escaped labels back, but a join on the groups would lose rows.
    groups = [name for name in escaped if name == plan.options.group]
    warn_of_apostrophes(groups, "Write .parquet or .xlsx")
