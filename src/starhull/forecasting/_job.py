"""What a candidate is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from starhull._runtime import Deadline
from starhull.forecasting._history import History, Origins
from starhull.losses import Objective, Quantile


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """Learn from all but the last `cut` times of each series, and forecast from the `origins`.

    No origin lies before the cut. The `objective` is of errors on each series' own scale. A
    candidate sizes itself to end by the `deadline`.
    """

    history: History
    cut: int
    origins: Origins
    objective: Objective
    seed: int
    deadline: Deadline

    @property
    def horizon(self) -> int:
        return self.history.panel.horizon

    @property
    def training_ends(self) -> np.ndarray:
        return self.history.panel.ends - self.cut

    @property
    def power(self) -> int:
        """Errors are measured by their squares where means are wanted, and otherwise as they are."""
        return 2 if self.objective.predicts_mean else 1

    @property
    def quantile(self) -> float | None:
        return loss.level if isinstance(loss := self.objective.loss, Quantile) else None


class TooLittleHistory(Exception):
    """A candidate has too few values to learn from."""


# A candidate returns a row of forecasts for each origin.
Candidate = Callable[[Job], np.ndarray]


@dataclass(frozen=True)
class Average:
    """Equal weights, which do better among similar models than any that a backtest would choose."""

    candidates: tuple[Candidate, ...]

    def __call__(self, job: Job) -> np.ndarray:
        forecasts = [
            candidate(replace(job, deadline=Deadline(job.deadline.seconds_left / n_left)))
            for n_left, candidate in zip(
                range(len(self.candidates), 0, -1), self.candidates, strict=True
            )
        ]
        return np.mean(forecasts, axis=0)
