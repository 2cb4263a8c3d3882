"""Small datasets, and single fits of a learner, for the tests of the core."""

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull.fitting.selection._job import Job, Split, run_job
from starhull.losses import Target, objective_of
from starhull.tables import Dataset, FeatureColumns
from tests.internals import use_learners

# For tests whose candidates are doubles, which no model file can hold.
ALLOW_UNSAVABLE = pytest.mark.filterwarnings("ignore:If .* is chosen, the model will predict but")


def dataset(X, y, n_categories=None, n_classes=0, **roles):
    counts = [0] * X.shape[1] if n_categories is None else n_categories
    columns = FeatureColumns.from_columns(zip(X.T, counts, strict=True), len(y))
    return Dataset(columns, Target(y, np.arange(n_classes) if n_classes else None, **roles))


def fit_alone(learner, columns, **options):
    """A table's model of the column "y", from a portfolio of this one learner."""
    with pytest.MonkeyPatch.context() as patch:
        use_learners(patch, {"alone": learner})
        return starhull.fit_table(pd.DataFrame(columns), "y", n_jobs=1, **options)


def fit_learner(learner, data, loss, train=None, validation=None, **job):
    """Without validation rows it is a refit, which keeps its model."""
    objective = objective_of(loss, data.target.n_classes).with_floor(data.target.y)
    split = Split(train, np.arange(1) if validation is None else validation)
    job = Job("test", None if validation is None else 0, **job)
    fit = run_job(job, split, learner, data, objective, None, 1)
    assert fit.failure is None, fit.failure
    return fit
