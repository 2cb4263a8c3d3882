"""Estimators that already predict through a graph."""

from typing import Any

import numpy as np

from starhull.convert._registry import Request, Unsupported, converts
from starhull.graph import Lookup, Part, PerColumn, Select, chain
from starhull.model import category_codes
from starhull.tables import UNSEEN

_LAST_DAY = 1e7  # A larger number of days is the hash of a text.


@converts("NeuralClassifier", "NeuralRegressor", package="starhull")
def _network(model: Any, request: Request) -> Part:
    return model._part


@converts("TableClassifier", "TableRegressor", package="starhull")
def _table_model(estimator: Any, request: Request) -> Part:
    """As a step of a pipeline, it gets floats in which text is a hash."""
    model = estimator.model_
    positions, parts = {c.name: j for j, c in enumerate(model.schema.columns)}, []
    for name, column in model.schema._reader.columns.items():
        if column.first.is_date and (request.rows[:, positions[name]] > _LAST_DAY).any():
            raise Unsupported(f"{name!r} holds dates as text; give the column a type of dates")
        parts.append(_vocabulary_codes(column.vocabulary) if column.vocabulary else chain())
    select = Select(np.array([positions[name] for name in model.schema._reader.columns]))
    return chain(select, PerColumn(tuple(parts)), model._whole._part)


def _vocabulary_codes(vocabulary: list[str]) -> Part:
    hashes, first = np.unique(category_codes([*vocabulary, None]), return_index=True)
    codes = np.append(np.where(first < len(vocabulary), first, np.nan), UNSEEN)
    return Lookup(hashes, False, codes[:, None])
