"""What a fit records of its rows, for the monitor to compare batches with."""

from starhull.automl._task import TableTask
from starhull.model import Predictor, Profile, RowSample
from starhull.selection import Selection


def profile_of_fit(
    task: TableTask, selection: Selection, predictor: Predictor, sample: RowSample
) -> Profile:
    """`sample` is of the training rows, in random order."""
    return Profile.of(sample.X, task.table.schema, task.structure.time)
