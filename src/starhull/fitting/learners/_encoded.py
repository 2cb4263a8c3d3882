"""A learner that reads encoded columns. Each training set learns its own encodings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from starhull.convert import MAX_CHECK_ROWS
from starhull.fitting.learners._base import (
    MAX_PLAIN_CATEGORIES,
    Model,
    Stage,
    TableSize,
    TrainingSet,
    Wrapper,
    build_then,
)
from starhull.graph import (
    COLUMN_OF_ONES,
    Concatenate,
    Part,
    Select,
    apply_part,
    chain,
    identity,
    texts_of,
    with_texts,
)
from starhull.losses import Objective
from starhull.tables import Dataset, FeatureColumns

MAX_TARGETS = 8  # Of more classes than this, the commonest are encoded.


class NewColumns(NamedTuple):
    """`part` computes them from all the columns. Training rows get `fitted` in its place.

    `fitted` has a column for each, and is None where the part saw no target that could leak.
    """

    part: Part
    fitted: np.ndarray | None = None
    n_categories: int = 0


@dataclass(frozen=True, eq=False)
class EncoderInput:
    """The training rows, as encoders take them."""

    data: Dataset
    objective: Objective
    n_threads: int

    @cached_property
    def X(self) -> FeatureColumns:
        return self.data.columns

    @cached_property
    def targets(self) -> np.ndarray:
        """Columns of mean 0 and mean square 1: one, or one for each of the commonest classes."""
        return self.prepared.least_squares_targets(MAX_TARGETS)[: len(self.data)]

    @cached_property
    def prepared(self) -> TrainingSet:
        """The rows as learners take them, which may end in blank rows for absent classes."""
        return TrainingSet.prepare(self.data, self.objective, 0, self.n_threads)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data.target.weights / self.data.target.weights.mean()


class Encoder(ABC):
    """Adds columns to a table, and may replace some."""

    @abstractmethod
    def fit(self, train: EncoderInput) -> Iterable[NewColumns]: ...

    @abstractmethod
    def seconds(self, size: TableSize) -> float:
        """A rough time on one core."""

    def staying_columns(self, X: FeatureColumns) -> np.ndarray:
        """Marks the columns that stay."""
        return np.ones(X.shape[1], bool)


@dataclass(frozen=True)
class PlainColumns(Encoder):
    """Removes text and large categories, for a fallback that must be quick on any table."""

    def seconds(self, size: TableSize) -> float:
        return 0.0

    def staying_columns(self, X: FeatureColumns) -> np.ndarray:
        return ~X.is_text & (X.n_categories <= MAX_PLAIN_CATEGORIES)

    def fit(self, train: EncoderInput) -> Iterator[NewColumns]:
        if not self.staying_columns(train.X).any():
            yield NewColumns(COLUMN_OF_ONES)


@dataclass(frozen=True)
class Encoded(Wrapper):
    """Runs the encoders in order, and then the learner. Candidates share what encoders compute."""

    encoders: tuple[Encoder, ...]

    def estimate_shared_work(self, size: TableSize) -> dict[Any, float]:
        return {self.encoders[: n + 1]: e.seconds(size) for n, e in enumerate(self.encoders)}

    def _size_after(self, size: TableSize) -> TableSize:
        keeps_all = (type(e).staying_columns is Encoder.staying_columns for e in self.encoders)
        return size if all(keeps_all) else size.encoded()

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        assert objective is not None
        parts = []
        for encoder in self.encoders:
            encode = partial(_encode, encoder, train, validation, objective, n_threads)
            features, part = train.columns.cached((encoder, validation.columns.rows_key), encode)
            train, validation = (replace(data, features=features) for data in (train, validation))
            parts.append(part)
        for prediction, build in self.learner.stages(train, validation, objective, n_threads):
            yield Stage(prediction, build_then(build, partial(EncodedModel, chain(*parts))))


def _encode(
    encoder: Encoder, train: Dataset, validation: Dataset, objective: Objective, n_threads: int
) -> tuple[FeatureColumns, Part]:
    """The new columns are as long as the table, so that every row keeps its position."""
    X: FeatureColumns = train.features
    parts, staying = [], np.flatnonzero(encoder.staying_columns(X))
    rows = EncoderInput(train, objective, n_threads)

    def columns() -> Iterator[tuple[np.ndarray, int]]:
        for part, fitted, n_categories in encoder.fit(rows):
            parts.append(part)
            held_out = apply_part(part, validation.columns, np.float32)
            fitted = apply_part(part, train.columns, np.float32) if fitted is None else fitted
            for in_train, in_validation in zip(fitted.T, held_out.T, strict=True):
                values = np.zeros(X.shape[0], np.float32)
                values[validation.rows], values[train.rows] = in_validation, in_train
                yield values, n_categories

    added = FeatureColumns.from_columns(columns(), X.shape[0])
    if not parts and len(staying) == X.shape[1]:
        return X, identity()
    if not parts and not len(staying):  # No word recurs, and a learner needs some column.
        return _encode(PlainColumns(), train, validation, objective, n_threads)
    origin = encoder, train.columns.rows_key, validation.columns.rows_key
    return X.extended(staying, added, origin), Concatenate((Select(staying), *parts))


@dataclass(frozen=True, eq=False)
class EncodedModel(Model):
    encoding: Part
    model: Model

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict(self._encoded(X))

    def to_graph(self, data: Dataset) -> Part:
        sample = data.take(np.arange(0, len(data), 1 + len(data) // MAX_CHECK_ROWS))
        encoded = Dataset(self._encoded(sample.matrix()), sample.target)
        return chain(self.encoding, self.model.to_graph(encoded))

    def _encoded(self, X: np.ndarray) -> np.ndarray:
        return with_texts(apply_part(self.encoding, X), texts_of(X))
