"""A few rows on which every linear model has the same squared error as on a tall design.

The squared error depends on the rows only through the Gram matrix of [A, y]. So one read of the
data serves every iteration, and every alpha of a path.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import helmert, lapack

from starhull.solvers._design import DenseDesign, Design
from starhull.solvers._gap import EPSILON
from starhull.solvers._preconditioners import MAX_FACTORED
from starhull.solvers._problem import NO_OFFSET, LinearProblem

_PASSES_PER_FIT = 7  # What one fit typically takes without the summary.
_MIN_ROWS_PER_COLUMN = 4  # The summary has a row for each column, so it must replace several.
_MIN_COST = 200_000  # A cheaper pass is lost in Python's overhead.


def is_worth_summarising(design: Design, n_fits: int) -> bool:
    """Whether the Gram matrix costs less than the passes that this many fits would take."""
    is_tall = design.n_rows >= _MIN_ROWS_PER_COLUMN * design.width and design.cost >= _MIN_COST
    # The costs count multiplications, but a pass waits for memory, and a Gram matrix does not.
    work = (design.gram_cost + design.width**3 / 4) / 2
    budget = _PASSES_PER_FIT * n_fits**0.6 * design.cost
    return is_tall and design.width <= MAX_FACTORED / 4 and work <= budget


class Summary:
    """`gram` is that of [A, y - offset] under the weights."""

    def __init__(self, design: Design, y: np.ndarray, weights: np.ndarray) -> None:
        self.gram = design.bordered_gram(weights, y)
        self.moments = self.gram.diagonal()[:-1].copy()
        diagonal = self.gram.diagonal()
        self._scales = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    def relative_error(self, l2: np.ndarray) -> float:
        """How far the Gram matrix's rounding can move an objective that has this ridge.

        It is large for nearly dependent columns, and for a nearly perfect fit.
        """
        scaled = self.gram / self._scales / self._scales[:, None]
        np.fill_diagonal(scaled, 1 + np.append(l2, 0.0) / self._scales**2)
        factor, failed = lapack.dpotrf(scaled)
        if failed or not np.isfinite(factor).all():
            return np.inf
        return 8 * EPSILON * float(np.square(lapack.dtrtri(factor)[0]).sum())

    def shorten(self, problem: LinearProblem) -> LinearProblem:
        """The problem on rows with the same means and covariances. Its coefficients are alike."""
        design, total = problem.design, problem.weights.sum()
        columns = np.append(np.arange(design.n_features), design.width)
        scales = self._scales[columns]
        means = self.gram[design.n_features, columns] / total if design.intercept else 0 * scales
        covariance = self.gram[np.ix_(columns, columns)] / total - np.outer(means, means)
        factor, pivots, rank, _ = lapack.dpstrf(covariance / scales / scales[:, None], tol=0.0)
        root = np.triu(factor)[:rank, np.argsort(pivots)] * scales
        rows = means + np.sqrt(rank + 1) * helmert(rank + 1).T @ root
        X, y = np.ascontiguousarray(rows[:, :-1]), rows[:, -1].copy()
        short = DenseDesign(X, np.zeros(design.n_features), design.intercept, design.pool)
        weights = np.full(len(y), total / len(y))
        return replace(problem, design=short, y=y, weights=weights, offset=NO_OFFSET)
