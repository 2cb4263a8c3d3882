"""Models that are meant to be read: a plain GLM, and an additive model that keeps its scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from starhull.fitting.learners._base import GraphModel, Learner, Stage, TableSize, TrainingSet
from starhull.fitting.learners._linear import Additive, StoppingRule, solve_path, solving_seconds
from starhull.graph import (
    Affine,
    Concatenate,
    Function,
    Impute,
    Lookup,
    Part,
    PerColumn,
    Select,
    Standardize,
    apply_part,
    as_prediction,
    chain,
)
from starhull.losses import Objective
from starhull.solvers import LinearFit
from starhull.tables import Dataset, FeatureColumns

_TIGHT = StoppingRule(1e-9, 300)
_MAX_CELLS = 2**29  # Of the splines' matrix, which then takes 4 GiB.


@dataclass(frozen=True)
class ScoredModel(GraphModel):
    """`graph` is `scores` and then the link. In the target's units a score s is scale s + shift.

    The scores were fitted under `objective`, on standardised targets.
    """

    scores: Part
    scale: float
    shift: float
    objective: Objective


def _units(train: TrainingSet) -> tuple[float, float, Objective]:
    if train.n_classes:
        return 1.0, 0.0, train.objective
    at_zero, at_one = train.inverse_link(np.array([[0.0], [1.0]]))[:, 0].tolist()
    if train.objective.link == "log":
        return 1.0, float(np.log(at_zero)), train.objective
    return at_one - at_zero, at_zero, train.objective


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
        link, units = prepared.inverse_link, _units(prepared)

        def build(scores: Part) -> ScoredModel:
            return ScoredModel(chain(scores, link), scores, *units)

        for output, part in self.graphs(
            replace(prepared, inverse_link=chain()), validation.columns
        ):
            assert output is not None
            yield Stage(as_prediction(link(output)), partial(build, part()))


class Terms(NamedTuple):
    """A GLM's columns: the numbers, an indicator for those with blanks, and the categories.

    Attributes
    ----------
    numbers, with_blanks : ndarray
        Positions among the features. A blank number counts as its `medians` entry.
    levels : dict of position to ndarray
        The codes that occur, of which the base level is first. It is the commonest, and has no
        column. A blank is one more than the last code.
    """

    numbers: np.ndarray
    medians: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    with_blanks: np.ndarray
    levels: dict[int, np.ndarray]

    @classmethod
    def of(cls, X: FeatureColumns) -> Self:
        numbers, found, has_blanks = np.flatnonzero(X.n_categories == 0), [], []
        for values in map(X.column, numbers.tolist()):
            filled = values[~np.isnan(values)]
            has_blanks.append(len(filled) < len(values))
            filled = filled if len(filled) else np.zeros(1)
            size = np.abs(filled).max() or 1.0  # So that no square overflows.
            spread = size * (filled / size).std() if np.ptp(filled) else 1.0
            found.append((np.median(filled), size * (filled / size).mean(), spread))
        levels = {}
        for feature in np.flatnonzero(X.n_categories).tolist():
            counts = np.bincount(X.codes(feature))
            others = np.setdiff1d(np.flatnonzero(counts), counts.argmax())
            levels[feature] = np.append(counts.argmax(), others)
        medians, means, scales = np.reshape(found, (-1, 3)).T
        return cls(numbers, medians, means, scales, numbers[np.array(has_blanks, bool)], levels)

    def _dense(self) -> Part:
        values = chain(
            Select(self.numbers), Impute(self.medians), Standardize(self.means, self.scales)
        )
        if not len(self.with_blanks):
            return values
        return Concatenate((values, chain(Select(self.with_blanks), Function("is_missing"))))

    def matrix(self, X: FeatureColumns) -> Any:
        """With standardised numbers. It is sparse if most of it is indicators."""
        blocks = [sparse.csr_matrix(apply_part(self._dense(), X))] if len(self.numbers) else []
        for feature, codes in self.levels.items():
            places = np.full(X.n_categories[feature] + 1, -1)
            places[codes] = np.arange(len(codes)) - 1
            rows = np.flatnonzero((columns := places[X.codes(feature)]) >= 0)
            shape = X.shape[0], len(codes) - 1
            blocks.append(sparse.csr_matrix((np.ones(len(rows)), (rows, columns[rows])), shape))
        matrix = sparse.hstack(blocks, format="csr")
        return matrix if matrix.nnz < matrix.shape[0] * matrix.shape[1] / 4 else matrix.toarray()

    def score_graph(self, X: FeatureColumns, weights: np.ndarray, bias: np.ndarray) -> Part:
        """A category that did not occur counts as the base level."""
        start = len(self.numbers) + len(self.with_blanks)
        terms: list[Part] = (
            [chain(self._dense(), Affine(weights[:start], 0 * bias))] if start else []
        )
        lookups = []
        for feature, codes in self.levels.items():
            n_categories, end = X.n_categories[feature], start + len(codes) - 1
            table = np.zeros((n_categories + 1, len(bias)))
            table[codes[1:]], start = weights[start:end], end
            lookups.append(Lookup(np.arange(n_categories), False, table))
        n_terms = len(terms) + len(lookups)
        if lookups:
            terms.append(chain(Select(np.array(list(self.levels))), PerColumn(tuple(lookups))))
        return chain(
            Concatenate(tuple(terms)), Affine(np.tile(np.eye(len(bias)), (n_terms, 1)), bias)
        )


@dataclass(frozen=True)
class GLMModel(ScoredModel):
    """`alpha` multiplies the penalty beside the mean score loss of the standardised targets."""

    terms: Terms
    fit: LinearFit
    alpha: float
    l1_ratio: float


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
        X, link, terms = prepared.X, prepared.inverse_link, Terms.of(prepared.X)
        matrix = terms.matrix(X)
        signs = np.pad(X.monotone[terms.numbers], (0, matrix.shape[1] - len(terms.numbers)))

        def build(fit: LinearFit, alpha: float) -> GLMModel:
            scores = terms.score_graph(X, fit.weights.T, fit.intercepts)
            return GLMModel(
                chain(scores, link), scores, *_units(prepared), terms, fit, alpha, self.l1_ratio
            )

        for solved in solve_path(prepared, matrix, [*self.penalties], _TIGHT, signs, self.l1_ratio):
            output = apply_part(build(*solved).graph, validation.columns)
            yield Stage(as_prediction(output), partial(build, *solved))
