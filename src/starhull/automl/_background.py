"""Choosing the rows that a model keeps for its explanations."""

from starhull.automl._task import TableTask
from starhull.graph import Function, chain
from starhull.model import Background, Predictor, summarise_rows


def choose_background(
    task: TableTask, predictor: Predictor, n_rows: int, log_target: bool
) -> Background | None:
    """They match the training rows' mean prediction, in the target's units."""
    if not n_rows:
        return None
    data = task.table.data
    return summarise_rows(
        lambda rows: data.take(rows).matrix(),
        task.row_hashes,
        data.target.weights,
        chain(predictor._part, Function("exp")) if log_target else predictor._part,
        task.table.schema,
        n_rows,
    )
