"""Approximate inverse Hessians, from cheap to exact, and the choice among them for a problem.

They change how fast a solve goes, never what it converges to.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from starhull._runtime import count_nonzero
from starhull.solvers._curvature import Curvature, whiten, whiten_hessian
from starhull.solvers._design import DenseDesign
from starhull.solvers._problem import LinearProblem

MAX_FACTORED = 4000  # The largest matrix to factor: 128 MB, and a few seconds.
_AFFORDABLE_PASSES = 12


class Preconditioner(ABC):
    """Built from the loss's curvature; `factor` adds the penalty, and may be called again."""

    is_exact = False

    def __init__(self, problem: LinearProblem, curvature: Curvature) -> None:
        self._build(problem, curvature)
        # Where the loss has no curvature, a little damping keeps the steps finite.
        damping = 0.0
        if count_nonzero(curvature.traces) < count_nonzero(problem.weights):
            damping = 1e-8 * (curvature.traces.max() / problem.weights.max() or 1.0)
        self.damping = damping * problem.moments[:, None]
        self.factor(problem)

    @staticmethod
    @abstractmethod
    def build_cost(problem: LinearProblem, density: float) -> float:
        """Its cost if the fraction `density` of rows has curvature; inf if it does not apply."""

    @abstractmethod
    def _build(self, problem: LinearProblem, curvature: Curvature) -> None: ...

    @abstractmethod
    def factor(self, problem: LinearProblem) -> None: ...

    @abstractmethod
    def solve(self, gradient: np.ndarray) -> np.ndarray: ...


def _factoring_cost(size: int) -> float:
    return size**3 / 12 + 30 * size**2


class _Separable(Preconditioner):
    """Approximates every row's curvature as its trace times one shared rank x rank matrix."""

    def _build(self, problem: LinearProblem, curvature: Curvature) -> None:
        values, self.rotation = np.linalg.eigh(curvature.total())
        total = values.sum()
        self.eigenvalues = np.maximum(values / total, 1e-12) if total > 0 else values + 1


class Diagonal(_Separable):
    """The diagonal of the Hessian, after centring each column with the curvature as weights."""

    @staticmethod
    def build_cost(problem: LinearProblem, density: float) -> float:
        return problem.pass_cost

    def _build(self, problem: LinearProblem, curvature: Curvature) -> None:
        super()._build(problem, curvature)
        first, second = problem.design.moments(curvature.traces)
        self.means = np.zeros(len(first))
        if problem.design.intercept and first[-1] > 0:
            self.means[:-1] = first[:-1] / first[-1]
        self.variances = np.maximum(second - self.means * first, 1e-12 * second)[:, None]

    def factor(self, problem: LinearProblem) -> None:
        diagonal = self.variances * self.eigenvalues + problem.penalty.l2 + self.damping
        self.inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        is_rotated = len(self.rotation) > 1
        step = gradient - self.means[:, None] * gradient[-1]
        step = step @ self.rotation if is_rotated else step
        step *= self.inverse
        step[-1] -= self.means @ step
        return step @ self.rotation.T if is_rotated else step


class Sampled(_Separable):
    """The covariance of the columns; for a dense design in float32, and from a sample of rows."""

    @staticmethod
    def _subsample(problem: LinearProblem, density: float) -> float:
        design = problem.design
        if not isinstance(design, DenseDesign):
            return 1.0
        return min(1.0, max(24 * design.width, design.n_rows / 12) / (density * design.n_rows + 1))

    @classmethod
    def build_cost(cls, problem: LinearProblem, density: float) -> float:
        design = problem.design
        if design.width > MAX_FACTORED or design.width**2 * problem.rank > 4 * MAX_FACTORED**2:
            return np.inf
        gram = design.gram_cost * density * cls._subsample(problem, density)
        gram *= 0.6 if isinstance(design, DenseDesign) else 1.0
        return gram + problem.rank * _factoring_cost(design.width)

    def _build(self, problem: LinearProblem, curvature: Curvature) -> None:
        super()._build(problem, curvature)
        design, traces = problem.design, curvature.traces
        if not isinstance(design, DenseDesign):
            self.gram = design.gram(traces)
            return
        expected = traces.sum() / problem.weights.sum() * problem.moments
        n_nonzero = np.count_nonzero(traces)
        subsample = self._subsample(problem, n_nonzero / design.n_rows)
        if subsample < 1:
            traces = resample(traces, int(subsample * n_nonzero))
        self.gram = design.gram(traces, 1 / np.sqrt(np.where(expected > 0, expected, 1.0)))
        # Cover float32's rounding, and rare columns that the sample missed.
        diagonal = self.gram.diagonal()
        is_missed = (diagonal < expected / 100) & (subsample < 1)
        missed = np.maximum(expected / 4 - diagonal, 0) * is_missed
        self.gram[np.diag_indices(design.width)] += 1e-6 * diagonal + missed

    def factor(self, problem: LinearProblem) -> None:
        ridge = np.diag((problem.penalty.l2 + self.damping)[:, 0])
        self.factors = [whiten(value * self.gram + ridge) for value in self.eigenvalues]

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        columns = zip(self.factors, (gradient @ self.rotation).T, strict=True)
        return np.array([factor.solve(column) for factor, column in columns]).T @ self.rotation.T


def resample(traces: np.ndarray, count: int) -> np.ndarray:
    """Weights for a systematic sample of `count` rows, drawn in proportion to `traces`."""
    drawn = np.cumsum(traces)
    spacing = drawn[-1] / count
    rows = np.searchsorted(drawn, spacing * (np.arange(count) + 0.5))
    drawn[:] = 0.0
    np.add.at(drawn, rows.clip(max=len(traces) - 1), spacing)
    return drawn


class Exact(Preconditioner):
    """The Hessian itself: Newton's method."""

    is_exact = True

    @staticmethod
    def build_cost(problem: LinearProblem, density: float) -> float:
        if problem.size > MAX_FACTORED:
            return np.inf
        n_grams = problem.rank * (problem.rank + 1) / 2
        grams = n_grams * (problem.design.gram_cost * density + 50_000)
        return grams + _factoring_cost(problem.size)

    def _build(self, problem: LinearProblem, curvature: Curvature) -> None:
        self.curvature, self.hessian = curvature, curvature.hessian(problem.design)

    def factor(self, problem: LinearProblem) -> None:
        ridge = problem.penalty.l2 + self.damping
        self.whitening = whiten_hessian(problem.design, self.curvature, ridge, self.hessian)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.whitening.solve(gradient)


class Woodbury(Preconditioner):
    """For fewer rows than columns: the Hessian, inverted through a matrix of rows by rows."""

    @staticmethod
    def build_cost(problem: LinearProblem, density: float) -> float:
        design = problem.design
        applies = isinstance(design, DenseDesign) and problem.rank == 1
        if not applies or design.n_rows > min(MAX_FACTORED, design.width / 2):
            return np.inf
        return design.cost * (5 + design.n_rows / 14) + _factoring_cost(design.n_rows)

    def _build(self, problem: LinearProblem, curvature: Curvature) -> None:
        self.traces = curvature.traces

    def factor(self, problem: LinearProblem) -> None:
        design = problem.design
        assert isinstance(design, DenseDesign)
        # The identity needs a penalty on every column, and one that is not tiny for its scale.
        floor = 1e-7 * self.traces.sum() * problem.moments
        ridge = np.maximum((problem.penalty.l2 + self.damping)[:, 0], floor)
        self.scales = 1 / np.sqrt(np.where(ridge > 0, ridge, np.inf))
        self.design, self.roots = design, np.sqrt(self.traces)
        self.rows = design.rows(np.arange(design.n_rows), self.roots, self.scales)
        self.cholesky = cho_factor(self.rows @ self.rows.T + np.eye(design.n_rows))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        scaled = gradient[:, 0] * self.scales
        scaled -= cho_solve(self.cholesky, self.rows @ scaled) @ self.rows
        return (scaled * self.scales)[:, None]


def choose_preconditioners(problem: LinearProblem) -> tuple[list[type[Preconditioner]], int]:
    """The preconditioners that apply, cheapest first, and the index of the one to start with."""
    has_few_rows = Woodbury.build_cost(problem, 1.0) < np.inf
    kinds: list[type[Preconditioner]] = [Diagonal, Woodbury if has_few_rows else Sampled, Exact]
    costs = {kind: kind.build_cost(problem, 1.0) for kind in kinds}
    kinds = [kind for kind in kinds if costs[kind] < np.inf]
    passes = [costs[kind] / costs[Diagonal] for kind in kinds]
    if kinds[-1] is Exact and passes[-1] <= max(4, 1.5 * passes[-2] * (not has_few_rows)):
        kinds, passes = [kinds[0], Exact], [passes[0], passes[-1]]
        return kinds, int(passes[1] <= 4 * _AFFORDABLE_PASSES)
    is_dense = isinstance(problem.design, DenseDesign)  # Dense columns are usually correlated.
    return kinds, int(len(kinds) > 1 and passes[1] <= _AFFORDABLE_PASSES * (5 if is_dense else 1))
