"""A model with a member that the model file cannot hold."""

import os
from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np

from starhull._runtime import ModelFileError
from starhull.model import Predictor, Summary, TableModel
from starhull.tables import Schema


class UnsavableModel(TableModel):
    """Predicts with the fitted estimator itself, and gives the `reason` when asked to save."""

    def __init__(self, schema: Schema, estimator: Any, summary: Summary, reason: str) -> None:
        super().__init__(schema, cast(Predictor, _AsPredictor(estimator, schema)), summary)
        self._reason = reason

    def save(self, path: str | os.PathLike[str]) -> None:
        raise ModelFileError(self._reason)


class _AsPredictor:
    """What a TableModel asks of a predictor. Unlike an estimator, that accepts zero rows."""

    def __init__(self, estimator: Any, schema: Schema) -> None:
        self._estimator, self._schema = estimator, schema
        self.n_features_in_ = len(schema.features)
        self.classes_ = None if schema.classes is None else estimator.classes_

    def _members(self) -> list["_AsPredictor"]:
        """Each member as a mixture of one, which aligns and clips it as the whole mixture does."""
        star, members = self._estimator, []
        for name, fitted in star.named_estimators_.items():
            alone = copy(star)
            alone.mixture_ = replace(star.mixture_, members=[name], weights=np.ones(1))
            alone.estimators_ = [fitted]
            members.append(_AsPredictor(alone, self._schema))
        return members

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self._estimator.predict(rows) if len(rows) else np.empty(0)

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) == 0:
            return np.empty((0, len(self._estimator.classes_)))
        return self._estimator.predict_proba(rows)
