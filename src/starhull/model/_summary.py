"""What a fit found, as plain values that travel in the model file."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from starhull.model._records import checked, damaged


@dataclass(frozen=True, kw_only=True)
class CandidateScore:
    """One line of the leaderboard. A candidate that was left out has a `failure` and no `loss`.

    If it `was_stopped`, nothing went wrong: it was far behind, or there was no time for it.
    """

    name: str
    loss: float | None
    weight: float
    fit_seconds: float
    predict_seconds: float
    failure: str | None
    was_stopped: bool = False


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What `fit_table` found. Every loss is a mean over held-out rows, and lower is better.

    Attributes
    ----------
    n_rows, n_folds, seed : int
        The rows that were used, the number of splits that validated on them, and their seed.
    notes : tuple of str
        Why the task was taken to be what it is, and which rows and columns were left out.
    loss : str
        The name of the loss.
    leaderboard : tuple
        Each candidate's `name`, `loss`, `weight`, `fit_seconds`, `predict_seconds`, `failure` and
        `was_stopped`, from the best single model down. Times are means over the folds.
    selection_loss : float
        The mixture's loss on the rows that chose it, so optimistic.
    honest_loss, honest_single_loss : float
        The loss of the mixture and of the best single model, each chosen on the other folds and
        scored on the remaining one. A single split is cut into ten parts for this.
    gain_standard_error : float or None
        The standard error of the difference between those two, taking rows, or else groups, as
        independent. None if it overflows.
    constant_loss : float
        The loss of the best prediction that ignores every column.
    beats_constant : bool
        Whether `honest_loss` is below that by more than two standard errors.
    weight, group, time, log_target, target_range, metric, latency_budget
        As given to `fit_table`. With `log_target`, every loss is of the logarithm.
    lost_on_metric : bool
        Whether the winner was kept alone because the mixture did worse on `metric`.
    latency : float or None
        The seconds a row that the members took together to predict the held-out rows.

    Examples
    --------
    >>> import pandas as pd, starhull
    >>> from sklearn.linear_model import Ridge
    >>> table = pd.DataFrame({"x": range(40), "y": [x / 3 + x % 4 for x in range(40)]})
    >>> summary = starhull.fit_table(table, target="y", estimators=[("ridge", Ridge())]).summary
    >>> summary.members, summary.beats_constant
    ({'ridge': 1.0}, True)
    """

    n_rows: int
    n_folds: int
    seed: int
    notes: tuple[str, ...]
    loss: str
    leaderboard: tuple[CandidateScore, ...]
    selection_loss: float
    honest_loss: float
    honest_single_loss: float
    gain_standard_error: float | None
    constant_loss: float
    beats_constant: bool
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    log_target: bool = False
    target_range: tuple[float, ...] | None = None
    metric: str | None = None
    lost_on_metric: bool = False
    latency: float | None = None
    latency_budget: float | None = None

    @property
    def members(self) -> dict[str, float]:
        """The weight of each model to ship, in leaderboard order."""
        return {line.name: line.weight for line in self.leaderboard if line.weight > 0}

    def to_json(self) -> dict[str, Any]:
        """The summary as plain dicts, lists, text and numbers."""
        return {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(self).items()}

    @classmethod
    def from_json(cls, plain: Any) -> Self:
        """The inverse of `to_json`; anything else raises a ModelFileError."""
        summary = checked(plain, cls, "summary")
        if not summary.members or summary.leaderboard[0].loss is None:
            raise damaged("leaderboard")
        if summary.target_range is not None and len(summary.target_range) != 2:
            raise damaged("target range")
        return summary


def if_finite(value: float) -> float | None:
    """A figure as a summary holds it: JSON has no infinity."""
    return value if math.isfinite(value) else None
