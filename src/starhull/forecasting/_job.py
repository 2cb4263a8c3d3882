"""What a candidate is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starhull._runtime import Deadline
from starhull.forecasting._history import History, Origins
from starhull.losses import Objective, Quantile


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """Learn from before the moment `until`, or from all times, and forecast from the `origins`.

    No origin lies before that moment. The `objective` is of errors on each series' own scale.
    A candidate sizes itself to end by the `deadline`.
    """

    history: History
    until: int | None
    origins: Origins
    objective: Objective
    seed: int
    n_threads: int
    deadline: Deadline

    @property
    def horizon(self) -> int:
        return self.history.panel.horizon

    @property
    def training_ends(self) -> np.ndarray:
        return self.history.panel.starts + self.sizes

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many cells of each series may be learnt from."""
        panel = self.history.panel
        lengths = panel.ends - panel.starts
        return (
            lengths
            if self.until is None
            else (self.until - self.history.first_moments).clip(0, lengths)
        )

    @property
    def power(self) -> int:
        """Errors are squared where means are wanted."""
        return 2 if self.objective.predicts_mean else 1

    @property
    def quantile(self) -> float | None:
        """The level of the quantile that is wanted, unless that is the median."""
        loss = self.objective.loss
        return loss.level if isinstance(loss, Quantile) and loss.level != 0.5 else None


class TooLittleHistory(Exception):
    """A candidate has too few values to learn from."""


# A candidate returns a row of forecasts for each origin.
Candidate = Callable[[Job], np.ndarray]
