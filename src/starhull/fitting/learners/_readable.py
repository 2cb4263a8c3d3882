"""Models that are meant to be read: a plain GLM, and an additive model that keeps its scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import log
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from starhull.fitting.learners._base import GraphModel, Learner, Stage, TableSize, TrainingSet
from starhull.fitting.learners._feature_matrix import FeatureMatrix, Numbers, indicator_block
from starhull.fitting.learners._linear import Additive, StoppingRule, fit_path, solving_seconds
from starhull.graph import Part, apply_part, as_prediction, chain, identity
from starhull.losses import Objective
from starhull.solvers import LinearFit
from starhull.tables import Dataset, FeatureColumns

_TIGHT = StoppingRule(1e-9, 300)  # The coefficients are printed, so their digits must hold.
_MAX_CELLS = 2**29  # Of the splines' matrix, which then takes 4 GiB.


@dataclass(frozen=True)
class ScoredModel(GraphModel):
    """A model that keeps its `scores` apart. `graph` is those, followed by the inverse link.

    The scores were fitted under `objective`, on standardised targets. In the target's own units,
    a score is multiplied by `scale`, and `shift` is added.
    """

    scores: Part
    scale: float
    shift: float
    objective: Objective

    @classmethod
    def of(cls, scores: Part, train: TrainingSet, *details: Any) -> Self:
        scale, shift = 1.0, 0.0
        if (link := train.objective.link) != "logit":
            at_zero, at_one = train.inverse_link(np.array([[0.0], [1.0]]))[:, 0].tolist()
            scale, shift = (1.0, log(at_zero)) if link == "log" else (at_one - at_zero, at_zero)
        graph = chain(scores, train.inverse_link)
        return cls(graph, scores, scale, shift, train.objective, *details)


@dataclass(frozen=True, kw_only=True)
class ReadableAdditive(Additive):
    """It ships alone, so it fits every row that memory allows."""

    def first_stage_seconds(self, size: TableSize) -> float:
        return super().first_stage_seconds(size) * max(1, size.n_rows / 100_000)

    def _rows_to_fit(self, width: int) -> int:
        return _MAX_CELLS // width

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        assert objective is not None
        prepared = TrainingSet.prepare(train, objective, self.random_state, n_threads)
        without_link = replace(prepared, inverse_link=identity())
        for output, build in self.graphs(without_link, validation.columns):
            assert output is not None
            model = partial(ScoredModel.of, build(), prepared)
            yield Stage(as_prediction(prepared.inverse_link(output)), model)


class Terms(NamedTuple):
    """A GLM's columns: the numbers, an indicator for those with blanks, and the categories.

    Attributes
    ----------
    levels : dict of position to ndarray
        The codes that occur, of which the base level is first. It is the commonest, and has no
        column. A blank is one more than the last code.
    """

    numbers: Numbers
    levels: dict[int, np.ndarray]

    @classmethod
    def of(cls, X: FeatureColumns) -> Self:
        numbers = Numbers.of(X, np.flatnonzero(X.n_categories == 0))._replace(clip=identity())
        levels = {}
        for feature in np.flatnonzero(X.n_categories).tolist():
            counts = np.bincount(X.codes(feature))
            others = np.setdiff1d(np.flatnonzero(counts), counts.argmax())
            levels[feature] = np.append(counts.argmax(), others)
        return cls(numbers, levels)

    def features(self, X: FeatureColumns) -> FeatureMatrix:
        """A category that did not occur counts as the base level."""
        blocks = self.numbers.blocks(X)
        for feature, codes in self.levels.items():
            places = np.full(X.n_categories[feature] + 1, -1)
            places[codes[1:]] = np.arange(len(codes) - 1)
            blocks.append(indicator_block(feature, places))
        return FeatureMatrix(blocks)

    def matrix(self, X: FeatureColumns) -> Any:
        """It is sparse only if most of it is indicators."""
        matrix = self.features(X)(X)
        is_full = sparse.issparse(matrix) and matrix.nnz >= np.prod(matrix.shape) / 4
        return matrix.toarray() if is_full else matrix


@dataclass(frozen=True)
class GLMModel(ScoredModel):
    """`fit` is of the standardised targets, on the matrix of `terms`."""

    terms: Terms
    fit: LinearFit


@dataclass(frozen=True, kw_only=True)
class GLM(Learner):
    """Every row, every category but one base level each, and a tight gap. No number is clipped.

    Its stages are the `penalties`, each as a number of rows.
    """

    patience: ClassVar[int] = 2
    keeps_monotone: ClassVar[bool] = True
    penalties: tuple[float, ...] = (0.0,)
    l1_ratio: float = 0.0

    def first_stage_seconds(self, size: TableSize) -> float:
        return 0.02 + solving_seconds(size, size.n_one_hot) * max(1, size.n_rows / 100_000)

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        assert objective is not None
        prepared = TrainingSet.prepare(train, objective, 0, n_threads)
        terms = Terms.of(prepared.X)
        features, matrix = terms.features(prepared.X), terms.matrix(prepared.X)
        for fit in fit_path(
            prepared, matrix, features.signs, self.penalties, _TIGHT, self.l1_ratio
        ):
            model = partial(GLMModel.of, features.score_graph(fit), prepared, terms, fit)
            yield Stage(as_prediction(apply_part(model().graph, validation.columns)), model)
