"""Estimators that leave traces of what happens on workers. Workers import this module."""

import os
from pathlib import Path

import numpy as np
from sklearn import get_config
from threadpoolctl import threadpool_info

from tests.estimators.doubles import Column


def sign(log):
    with Path(log).open("a") as lines:
        print(os.getpid(), file=lines)


class Traced:
    """A table that logs the process in which it is unpickled, each time."""

    def __init__(self, values, log):
        self.values, self.log, self.shape = values, log, values.shape

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        return self.values[rows]

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)

    def __setstate__(self, state):
        vars(self).update(state)
        sign(self.log)


class Fatal(Column):
    """Ends its own worker, the first time that it is fitted on at least `least_rows` rows."""

    def __init__(self, index=0, mark=None, least_rows=0):
        super().__init__(index)
        self.mark, self.least_rows = mark, least_rows

    def fit(self, X, y):
        if len(y) >= self.least_rows:
            try:
                Path(self.mark).touch(exist_ok=False)
            except FileExistsError:
                pass
            else:
                os._exit(1)
        return super().fit(X, y)


class Witness(Column):
    """Keeps the conditions under which it was fitted."""

    def fit(self, X, y, sample_weight=None):
        self.pid_, self.working_memory_ = os.getpid(), get_config()["working_memory"]
        self.threads_ = {pool["num_threads"] for pool in threadpool_info()}
        return super().fit(X, y, sample_weight)
