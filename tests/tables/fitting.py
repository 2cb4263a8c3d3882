"""What `fit_table` and a model make of a table, seen through an estimator that learns nothing."""

import warnings
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor

import starhull
from starhull.tables import open_table


class Reading(NamedTuple):
    """`X` and `y` are what the estimator was given for all the rows."""

    model: Any
    X: np.ndarray
    y: list

    @property
    def schema(self):
        return self.model.schema

    @property
    def names(self):
        return [feature.name for feature in self.schema.features]

    @property
    def notes(self):
        return "\n".join([*self.model.summary.notes, *self.model.summary.warnings])


def read(table, target="y", **options):
    """The task is left to the fit, which says so if it needs a classifier."""
    try:
        return _read(DummyRegressor, table, target, options)
    except starhull.InputError as error:
        if "scikit-learn classifier" not in str(error):
            raise
    return _read(DummyClassifier, table, target, options)


def _read(kind, table, target, options):
    options = {"estimators": [("constant", kind())], "n_jobs": 1, "independent": True} | options
    with (
        patch.object(kind, "fit", autospec=True, side_effect=kind.fit) as fit,
        warnings.catch_warnings(action="ignore", category=starhull.StarhullWarning),
    ):
        model = starhull.fit_table(table, target, **options)
    _, X, y = fit.call_args.args[:3]  # The last fit is on all the rows, in order.
    return Reading(model, np.asarray(X), y.tolist())


def enough(cells):
    """A few cells are repeated: a fit needs five rows, and names only the categories that recur."""
    times = 1 if len(cells) > 8 else max(2, -(-5 // len(cells)))
    return np.tile(np.arange(len(cells)), times)


def read_feature(cells, **options):
    """Fit a regression on a frame with the feature x. `X` has a row for each of the cells."""
    frame = pd.DataFrame({"x": cells}).iloc[enough(cells)]
    reading = read(frame.assign(y=np.arange(len(frame)) / 2), task="regression", **options)
    return reading._replace(X=reading.X[: len(cells)])


def encode(schema, table, **options):
    """The features that a model computes from a new table."""
    return np.concatenate(list(schema.encode(open_table(table, **options))))


@cache
def _model_of_any_cell(name):
    return read({name: ["1", "a"] * 3, "target": np.arange(6) / 2}, "target").model


def copied(table, *names, **options):
    """These columns of a file, as `predict` keeps them."""
    with warnings.catch_warnings(action="ignore", category=starhull.StarhullWarning):
        predictions = _model_of_any_cell(names[0]).predict(table, keep=names, **options)
    return {name: predictions[name].tolist() for name in names}
