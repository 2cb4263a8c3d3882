"""Any learner as a model of rates, whose predictions are multiplied by each row's exposure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from starhull.fitting.learners._base import Model, Stage, Wrapper, build_then
from starhull.graph import Clip, Part, Product, Select, chain, texts_of, with_texts
from starhull.losses import Loss, Objective
from starhull.tables import Dataset, FeatureColumns


@dataclass(frozen=True)
class PerExposure(Wrapper):
    """The exposure is the last feature, which the learner does not see.

    Under a log link this is the same fit as with an offset of log(exposure), but it needs only
    weights, which every learner takes. Rates under `floor` are raised to it.
    """

    floor: float

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        assert objective is not None
        exposure, loss = validation.target.exposure, objective.loss
        rates = as_rates(train, loss), as_rates(validation, loss)
        for rate, build in self.learner.stages(
            *rates, replace(objective, target_range=None), n_threads
        ):
            total = None if rate is None else np.maximum(rate, self.floor) * exposure
            yield Stage(total, build_then(build, partial(PerExposureModel, self.floor, loss)))


def as_rates(data: Dataset, loss: Loss) -> Dataset:
    """The rows as the inner learner is given them."""
    X = data.features
    if isinstance(X, FeatureColumns):
        nothing = FeatureColumns.from_columns([], X.shape[0])
        X = X.extended(np.arange(X.shape[1] - 1), nothing, "rates")
    else:
        X = _without_last(X)
    return Dataset(X, data.target.as_rates(loss), data.rows)


def _without_last(X: np.ndarray) -> np.ndarray:
    return with_texts(np.asarray(X)[:, :-1], texts_of(X))


@dataclass(frozen=True, eq=False)
class PerExposureModel(Model):
    floor: float
    loss: Loss
    model: Model

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.maximum(self.model.predict(_without_last(X)), self.floor) * np.asarray(X)[:, -1]

    def to_graph(self, data: Dataset) -> Part:
        last, floor = data.features.shape[1] - 1, Clip(np.array([self.floor]), np.array([np.inf]))
        rate = chain(Select(np.arange(last)), self.model.to_graph(as_rates(data, self.loss)), floor)
        return Product((rate, Select(np.array([last]))))
