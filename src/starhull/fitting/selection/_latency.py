"""What a candidate costs to serve: its time for one record, on the path of `predict_one`."""

from statistics import median
from time import perf_counter

import numpy as np

from starhull.fitting.learners._base import Model
from starhull.graph import RowFunction, texts_of
from starhull.tables import Dataset

_MAX_ROWS, _MIN_ROWS, _MAX_SECONDS = 40, 4, 0.02


def time_records(model: Model, data: Dataset) -> float:
    """The median over some of the rows. It leaves out the reading of a record's cells."""
    sample = data.take(np.arange(min(len(data), _MAX_ROWS)))
    X = sample.matrix()
    predict, texts, seconds = RowFunction(model.to_graph(sample), X.shape[1]), texts_of(X), []
    rows = np.resize(np.array(X, order="C"), (_MAX_ROWS, 1, X.shape[1]))
    predict(rows[-1], texts)  # It may have to load the kernel.
    for row in rows:
        start = perf_counter()
        predict(row, texts)
        seconds.append(perf_counter() - start)
        if len(seconds) >= _MIN_ROWS and sum(seconds) > _MAX_SECONDS:
            break
    return median(seconds)
