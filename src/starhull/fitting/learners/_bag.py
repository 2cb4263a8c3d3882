"""The plain average of a few learners, each of which stops at its own stage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from starhull.fitting.learners._base import Learner, Model, Stage
from starhull.graph import Mix, Part
from starhull.losses import Objective
from starhull.tables import Dataset


@dataclass(frozen=True)
class Bag(Learner):
    """The learners advance together and end together, so a fit that is cut short has them all."""

    names: tuple[str, ...]
    learners: tuple[Learner, ...]
    last_stages: tuple[int, ...]

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        paths = [each.stages(train, validation, objective, n_threads) for each in self.learners]
        stages = [next(path) for path in paths]
        for n_left in reversed(range(max(self.last_stages) + 1)):
            for position, last in enumerate(self.last_stages):
                if n_left < last:
                    stages[position] = next(paths[position], stages[position])
            predictions = [s.prediction for s in stages if s.prediction is not None]
            yield Stage(np.mean(predictions, axis=0), partial(_build, tuple(stages)))


def _build(stages: Sequence[Stage]) -> Model:
    return BagModel(tuple(stage.build() for stage in stages))


@dataclass(frozen=True, eq=False)
class BagModel(Model):
    models: tuple[Model, ...]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.mean([model.predict(X) for model in self.models], axis=0)

    def to_graph(self, data: Dataset) -> Part:
        graphs = tuple(model.to_graph(data) for model in self.models)
        return Mix(graphs, np.full(len(graphs), 1 / len(graphs)))
