"""What every learner is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from starhull.graph import Part, apply_part, as_prediction
from starhull.losses import LogObjective, Objective, Poisson, PoissonDeviance, Target
from starhull.tables import BLANK_ROW, Dataset, FeatureColumns, sample_rows, sampling_chances

MAX_PLAIN_CATEGORIES = 250  # A column with more must be encoded, for all but the sparse model.
_WEIGHT_OF_ABSENT_CLASS = 0.3
_MAX_STORED_ONES = 1_000_000  # On more rows, the learners that need a real array take a sample.
Graphs = Iterator[tuple[np.ndarray | None, Callable[[], Part]]]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`y` is standardised, or holds class indices. The weights are positive and have mean 1.

    A learner fits scores under `objective`, and ends its graph with `inverse_link`.
    """

    X: FeatureColumns
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    objective: Objective
    inverse_link: Part
    rng: np.random.Generator
    n_threads: int

    @classmethod
    def prepare(cls, data: Dataset, objective: Objective, seed: int, n_threads: int) -> Self:
        if not data.target.weights.all():
            data = data.take(np.flatnonzero(data.target.weights))
        X, y, n_classes = data.columns, data.target.y, data.target.n_classes
        weights = data.target.weights / data.target.weights.mean()
        if len(y) > _MAX_STORED_ONES and data.target.sample_weight is None:
            weights = np.broadcast_to(1.0, len(y))
        # A class that these rows lack gets one light, blank row, so that it keeps a small share.
        if n_classes and len(absent := np.flatnonzero(np.bincount(y, minlength=n_classes) == 0)):
            X = X.take(np.append(np.arange(len(y)), np.full(len(absent), BLANK_ROW)))
            y = np.append(y, absent)
            weights = np.append(weights, np.full(len(absent), _WEIGHT_OF_ABSENT_CLASS))
        y, objective, inverse_link = objective.standardize(y, weights)
        rng = np.random.default_rng(seed)
        return cls(X, y, weights, n_classes, objective, inverse_link, rng, n_threads)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_scores(self) -> int:
        """The scores in a row: one, or one for each class if there are more than two."""
        return self.n_classes if self.n_classes > 2 else 1

    def initial_scores(self) -> np.ndarray:
        return self.objective.initial_scores(self.y, self.weights)

    def typical_hessian(self) -> float:
        return self.objective.typical_hessian(self.y, self.weights)

    def _target(self) -> Target:
        return Target(self.y, np.arange(self.n_classes) if self.n_classes else None)

    def sampling_chances(self, n_rows: int) -> np.ndarray:
        """Each row's chance of being in a `subsample` of that size."""
        return sampling_chances(self._target(), n_rows)

    def subsample(self, max_rows: int) -> Self:
        """A random sample that keeps the rare targets, and is weighted to stand for all rows."""
        if len(self) <= max_rows:
            return self
        rows, factors = sample_rows(self._target(), max_rows, self.rng)
        weights = self.weights[rows] * factors
        return replace(self, X=self.X.take(rows), y=self.y[rows], weights=weights / weights.mean())

    def least_squares_targets(self, max_classes: int = 32) -> np.ndarray:
        """The target as columns of mean 0 and mean square 1, for tuning by least squares."""
        if self.n_scores > 1:
            common = np.argsort(-np.bincount(self.y), kind="stable")[:max_classes]
            targets = (self.y[:, None] == common).astype(np.float64)
        elif self.objective.link == "log":
            targets = np.log(self.y[:, None] + 0.2)
        else:
            targets = np.clip(self.y[:, None], -10.0, 10.0)
        targets = targets - targets.mean(axis=0)
        return targets / (np.sqrt(np.mean(targets**2)) or 1.0)


class Model(ABC):
    """A fitted candidate. Gathering its input is a separate step, so that it is not timed."""

    def inputs(self, data: Dataset) -> Any:
        """The rows in the form that `predict` takes."""
        return data.matrix()

    @abstractmethod
    def predict(self, X: Any) -> np.ndarray:
        """What the loss takes: of shape (n,) or, with more than two classes, (n, k)."""

    @abstractmethod
    def to_graph(self, data: Dataset) -> Part:
        """The same function, with a column for each class. It may be checked on `data`."""


class Stage(NamedTuple):
    """One model on a learner's way, such as the first 100 trees.

    `prediction` is for the validation set. A learner with only one stage may leave it None.
    """

    prediction: np.ndarray | None
    build: Callable[[], Model]


class TableSize(NamedTuple):
    """What a fit's time depends on.

    Attributes
    ----------
    n_scores : int
        The free scores in a row: one fewer than the classes, or 1 for a number.
    n_categories : tuple of int
        Of each column that has any.
    text_lengths : tuple of float
        The mean number of characters in each column of text.
    density : float
        Under 1 if most cells hold their column's usual value, which LightGBM skips.
    """

    n_rows: int
    n_columns: int
    n_scores: int
    n_categories: tuple[int, ...] = ()
    text_lengths: tuple[float, ...] = ()
    density: float = 1.0

    @classmethod
    def of(cls, data: Dataset) -> Self:
        X = data.columns
        counts = tuple(X.n_categories[X.n_categories > 0].tolist())
        lengths = tuple(map(X.mean_text_length, np.flatnonzero(X.is_text).tolist()))
        sample = np.sort(X.fixed_sample(64)[:], axis=0)
        density = min(1.0, 0.02 + 2 * float(np.mean(sample != sample[len(sample) // 2])))
        return cls(*X.shape, max(1, data.target.n_classes - 1), counts, lengths, density)

    @property
    def n_one_hot(self) -> int:
        """The number of columns if each common category is one."""
        return self.n_columns + sum(min(count, 50) - 1 for count in self.n_categories)

    @property
    def needs_encoding(self) -> bool:
        return bool(self.text_lengths) or max(self.n_categories, default=0) > MAX_PLAIN_CATEGORIES

    def encoded(self) -> "TableSize":
        """With large categories and text turned into numbers."""
        plain = tuple(count for count in self.n_categories if count <= MAX_PLAIN_CATEGORIES)
        n_added = (len(self.n_categories) - len(plain) + 1) * min(self.n_scores, 8)
        return self._replace(
            n_columns=self.n_columns + n_added, n_categories=plain, text_lengths=()
        )


class Learner(ABC):
    """One candidate's settings, and the way to fit it.

    Attributes
    ----------
    patience : int
        Fitting stops after this many stages without a gain on the validation set.
    keeps_monotone : bool
        Whether its models obey the columns' `monotone` directions.
    """

    patience: ClassVar[int] = 3
    keeps_monotone: ClassVar[bool] = False

    @abstractmethod
    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        """Models from the most regularised on. Each reuses the work of those before it.

        A refit has an empty validation set. A search that cannot mix has no objective.
        """

    @property
    def innermost(self) -> "Learner":
        """The learner itself, without any `Wrapper` around it."""
        return self

    def can_train(self, objective: Objective) -> bool:
        return True

    def first_stage_seconds(self, size: TableSize) -> float:
        """A rough time on one core, or 0 if unknown. A fit gives nothing before then."""
        return 0.0

    def estimate_shared_work(self, size: TableSize) -> dict[Any, float]:
        """The time for each encoding, which only the first candidate to need it will spend."""
        return {}

    def within(self, seconds: float, size: TableSize) -> "Learner":
        """A version that should give a useful model in `seconds`, if it has a smaller one."""
        return self


@dataclass(frozen=True)
class Wrapper(Learner):
    """Changes the rows that another learner is given. All else is that learner's."""

    learner: Learner

    @property
    def patience(self) -> int:  # type: ignore[override]
        return self.learner.patience

    @property
    def innermost(self) -> Learner:
        return self.learner.innermost

    def can_train(self, objective: Objective) -> bool:
        return self.learner.can_train(objective)

    def first_stage_seconds(self, size: TableSize) -> float:
        return self.learner.first_stage_seconds(self._size_after(size))

    def estimate_shared_work(self, size: TableSize) -> dict[Any, float]:
        return self.learner.estimate_shared_work(size)

    def within(self, seconds: float, size: TableSize) -> Self:
        return replace(self, learner=self.learner.within(seconds, self._size_after(size)))

    def _size_after(self, size: TableSize) -> TableSize:
        return size


@dataclass(frozen=True)
class AtStage(Wrapper):
    """Gives only one stage of the learner, or its last if it ends sooner."""

    stage: int

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        stages = self.learner.stages(train, validation, objective, n_threads)
        yield from deque(islice(stages, self.stage + 1), maxlen=1)


@dataclass(frozen=True, kw_only=True)
class GraphLearner(Learner):
    """One of starhull's own learners, which read typed columns and build graphs.

    Attributes
    ----------
    log_link : bool
        Fit the mean of a positive target as a product of effects, by the Poisson deviance. It is
        never predicted to be above the largest target.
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
        if self.log_link:  # Under the squared error, one row's product of effects can undo a fit.
            objective = LogObjective(PoissonDeviance(), Poisson(), headroom=0.0)
        prepared = TrainingSet.prepare(train, objective, self.random_state, n_threads)
        for output, build in self.graphs(prepared, validation.columns):
            prediction = None if output is None else as_prediction(output)
            yield Stage(prediction, build_then(build, GraphModel))


@dataclass(frozen=True)
class GraphModel(Model):
    graph: Part

    def predict(self, X: np.ndarray) -> np.ndarray:
        return as_prediction(apply_part(self.graph, X))

    def to_graph(self, data: Dataset) -> Part:
        return self.graph


def build_then(build: Callable[[], Any], wrap: Callable[[Any], Model]) -> Callable[[], Model]:
    """Most stages are never built, so a wrapper puts off its own work too."""
    return lambda: wrap(build())


def stage_counts(first: int, last: int, growth: float) -> list[int]:
    """Numbers of trees or steps up to `last`, each about `growth` times the one before."""
    counts = [min(first, last)]
    while counts[-1] < last:
        counts.append(min(last, int(counts[-1] * growth) + 1))
    return counts
