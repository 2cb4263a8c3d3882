"""What every learner is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from starhull.data import Dataset, FeatureColumns
from starhull.graph import Part, apply_part, as_prediction
from starhull.learners._training_set import TrainingSet
from starhull.losses import Objective, PoissonDeviance, objective_of

Graphs = Iterator[tuple[np.ndarray | None, Callable[[], Part]]]


class Model(Protocol):
    """A fitted candidate. Gathering its input is a separate step, so that it is not timed."""

    def inputs(self, data: Dataset) -> Any:
        """The rows in the form that `predict` takes."""

    def predict(self, X: Any) -> np.ndarray:
        """What the loss takes: of shape (n,) or, with more than two classes, (n, k)."""

    def to_graph(self, data: Dataset) -> Part:
        """The same function, with a column for each class. It may be checked on `data`."""


class Stage(NamedTuple):
    """One model on a learner's way, such as the first 100 trees.

    `prediction` is for the validation set. A learner with only one stage may leave it None.
    """

    prediction: np.ndarray | None
    build: Callable[[], Model]


class TableSize(NamedTuple):
    """`n_one_hot` counts each category as a column, and `n_scores` is the outputs to fit."""

    n_rows: int
    n_columns: int
    n_one_hot: int
    n_scores: int


class Learner(ABC):
    """One candidate's settings, and the way to fit it.

    Attributes
    ----------
    patience : int
        Fitting stops after this many stages without a gain on the validation set.
    """

    patience: ClassVar[int] = 3

    @abstractmethod
    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        """Models from the most regularised on. Each reuses the work of those before it.

        A refit has an empty validation set. A search that cannot mix has no objective.
        """

    def can_train(self, objective: Objective) -> bool:
        return True

    def first_stage_seconds(self, size: TableSize) -> float:
        """A rough time on one core, or 0 if unknown. A fit cannot be stopped before then."""
        return 0.0


@dataclass(frozen=True, kw_only=True)
class GraphLearner(Learner):
    """One of starhull's own learners, which read typed columns and build graphs.

    Attributes
    ----------
    log_link : bool
        Fit the mean of a positive target as a product of effects, by the Poisson deviance.
    """

    log_link: bool = False
    random_state: int = 0

    @abstractmethod
    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        """For each stage, its graph's output for the validation rows, and a way to build it."""

    def can_train(self, objective: Objective) -> bool:
        return objective.link is not None

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        assert objective is not None
        if self.log_link:
            objective = objective_of(PoissonDeviance(), 0)
        prepared = TrainingSet.prepare(train, objective, self.random_state, n_threads)
        for output, build in self.graphs(prepared, validation.columns):
            prediction = None if output is None else as_prediction(output)
            yield Stage(prediction, partial(GraphModel.built_by, build))


@dataclass(frozen=True)
class GraphModel:
    graph: Part

    @classmethod
    def built_by(cls, build: Callable[[], Part]) -> Self:
        return cls(build())

    def inputs(self, data: Dataset) -> np.ndarray:
        return data.matrix()

    def predict(self, X: np.ndarray) -> np.ndarray:
        return as_prediction(apply_part(self.graph, X))

    def to_graph(self, data: Dataset) -> Part:
        return self.graph


def stage_counts(first: int, last: int, growth: float) -> list[int]:
    """Numbers of trees or steps up to `last`, each about `growth` times the one before."""
    counts = [min(first, last)]
    while counts[-1] < last:
        counts.append(min(last, int(counts[-1] * growth) + 1))
    return counts
