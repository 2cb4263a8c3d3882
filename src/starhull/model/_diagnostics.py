"""What a fit or an evaluation keeps in memory only. No model file or pickle holds it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from starhull.graph import texts_of, with_texts
from starhull.losses import Target
from starhull.mixing import Mixture
from starhull.tables import Dataset, sample_rows

_MAX_ROWS = 4096  # Each column is shuffled and predicted again, so more would slow a report.
_MAX_CELLS = 2**21  # A wide table gets fewer rows.
_MIN_ROWS = 128  # However wide it is.


class ScoredRows(NamedTuple):
    """Predictions of at least the members, and the target that they are for."""

    mixture: Mixture
    predictions: Mapping[Any, np.ndarray]
    target: Target

    def loss_of(self, prediction: np.ndarray) -> float:
        losses = self.mixture.loss.value(prediction, self.target.y)
        return float(np.average(losses, weights=self.target.sample_weight))


class RowSample:
    """A bounded random sample of the rows of a matrix, for shuffling its columns.

    If it `keeps_rare` targets, it stands for the matrix only under its `weights`.
    """

    def __init__(
        self, target: Target, n_columns: int, keeps_rare: bool = True, max_rows: int = _MAX_ROWS
    ) -> None:
        counted = np.flatnonzero(target.weights)
        size = min(len(counted), max_rows, max(_MIN_ROWS, _MAX_CELLS // n_columns))
        rng = np.random.default_rng(0)
        if keeps_rare:
            entries, factors = sample_rows(target.take(counted), size, rng)
            order = rng.permutation(len(entries))  # So that any first few are a sample too.
            self.rows, factors = counted[entries[order]], factors[order]
        else:
            self.rows, factors = rng.choice(counted, size, replace=False), np.ones(size)
        self.X = np.empty((len(self.rows), n_columns))
        self.y, self.weights = target.y[self.rows], target.weights[self.rows] * factors

    @classmethod
    def of(cls, data: Dataset, keeps_rare: bool = False) -> Self:
        sample = cls(data.target, data.columns.shape[1], keeps_rare)
        sample.X = data.take(sample.rows).matrix()
        return sample

    def fill_from(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on the batches of the matrix, and copy this sample's rows as they go by."""
        start = 0
        for batch in batches:
            inside = (start <= self.rows) & (self.rows < start + len(batch))
            self.X[inside] = batch[self.rows[inside] - start]
            self.X = with_texts(self.X, texts_of(batch))
            start += len(batch)
            yield batch


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagnostics:
    """Each part is None where its source does not have it.

    Attributes
    ----------
    out_of_fold, test : ScoredRows
        The out-of-fold rows that chose the mixture, and rows that took no part in the fit.
    sample : RowSample
        Of the test rows if there are any, else of those that were fitted.
    costs : dict
        Each candidate's seconds for a row.
    frontier : callable
        Chooses the mixtures of each size, on the entries of `out_of_fold` that it is given.
    model : TableModel
        The model that an evaluation is of.
    estimators : dict
        The user's own candidates, by the option that gave them, for a refit.
    """

    out_of_fold: ScoredRows | None = None
    test: ScoredRows | None = None
    sample: RowSample | None = None
    costs: Mapping[Any, float] | None = None
    frontier: Callable[[np.ndarray], list[Any]] | None = None
    model: Any = None
    estimators: Mapping[str, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled model must not carry rows of its table.
        return Diagnostics, ()
