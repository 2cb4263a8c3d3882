"""Choosing the rows that a model keeps for its explanations."""

from starhull.automl._task import TableTask
from starhull.model import Background, Predictor, RowSample


def choose_background(
    task: TableTask, predictor: Predictor, sample: RowSample, n_rows: int
) -> Background | None:
    """`sample` is of the training rows, in random order."""
    return Background.of(sample.X[:n_rows], task.table.schema) if n_rows else None
