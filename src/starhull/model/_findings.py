"""What a fit or an evaluation keeps in memory for plots. No model file or pickle holds it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull.aggregation import Mixture

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 4096, 2**21, 128


@dataclass(frozen=True, eq=False, kw_only=True)
class Scored:
    """Predictions of at least the members. `y` holds numbers, or indices of classes."""

    mixture: Mixture
    predictions: Mapping[Any, np.ndarray]
    y: np.ndarray
    weights: np.ndarray | None

    def loss_of(self, prediction: np.ndarray) -> float:
        return float(np.average(self.mixture.loss.value(prediction, self.y), weights=self.weights))


class RowSample:
    """A bounded random share of the rows of a matrix, for shuffling its columns."""

    def __init__(self, y: np.ndarray, weights: np.ndarray | None, n_columns: int) -> None:
        counted = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        size = min(len(counted), _MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // n_columns))
        self._rows = np.random.default_rng(0).choice(counted, size, replace=False)
        self.X, self.y = np.empty((size, n_columns)), y[self._rows]
        self.weights = np.ones(size) if weights is None else weights[self._rows]

    def watch(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on the batches of the matrix, and copy this sample's rows as they go by."""
        start = 0
        for batch in batches:
            self.take(batch, start)
            start += len(batch)
            yield batch

    def take(self, batch: np.ndarray, start: int = 0) -> None:
        inside = (start <= self._rows) & (self._rows < start + len(batch))
        self.X[inside] = batch[self._rows[inside] - start]


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """Each part is None where its source does not have it.

    Attributes
    ----------
    chosen, fresh : Scored
        The held-out rows that chose the mixture, and rows that took no part in the fit.
    sample : RowSample
        Of the fresh rows if there are any, else of those that were fitted.
    costs : dict
        Each candidate's seconds for a row.
    frontier : callable
        Chooses the mixtures of each size, on the entries of `chosen` that it is given.
    model : TableModel
        The model that an evaluation is of.
    """

    chosen: Scored | None = None
    fresh: Scored | None = None
    sample: RowSample | None = None
    costs: Mapping[Any, float] | None = None
    frontier: Callable[[np.ndarray], list[Any]] | None = None
    model: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled model must not carry rows of its table.
        return Findings, ()
