"""What a fit found, as plain values that travel in the model file."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from starhull.model._records import checked, damaged


@dataclass(frozen=True, kw_only=True)
class CandidateScore:
    """One line of the leaderboard. A candidate that failed has a `failure` and no `loss`."""

    name: str
    loss: float | None
    weight: float
    fit_seconds: float
    predict_seconds: float
    failure: str | None


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What `fit_table` found. Every loss is a mean over held-out rows, and lower is better.

    Attributes
    ----------
    n_rows, n_folds, seed : int
        The rows that were used, and how they were split.
    notes : tuple of str
        Why the task was taken to be what it is, and which rows and columns were left out.
    loss : str
        The name of the loss.
    leaderboard : tuple
        Each candidate's `name`, `loss`, `weight`, `fit_seconds`, `predict_seconds` and `failure`,
        from the best single model down. Times are means over the folds.
    selection_loss : float
        The mixture's loss on the rows that chose it, so optimistic.
    honest_loss, honest_single_loss : float
        The loss of the mixture and of the best single model, each chosen on the other folds and
        scored on the remaining one.
    gain_standard_error : float or None
        The standard error of the difference between those two, taking rows as independent.
        None if it overflows.
    constant_loss : float
        The loss of the best prediction that ignores every column.
    beats_constant : bool
        Whether `honest_loss` is below that by more than two standard errors.

    Examples
    --------
    >>> import pandas as pd, starhull
    >>> from sklearn.linear_model import Ridge
    >>> table = pd.DataFrame({"x": range(40), "y": [x / 3 for x in range(40)]})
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

    @property
    def members(self) -> dict[str, float]:
        """The weight of each model to ship, in leaderboard order."""
        return {line.name: line.weight for line in self.leaderboard if line.weight > 0}

    def to_json(self) -> dict[str, Any]:
        """The summary as plain dicts, lists, text and numbers."""
        plain = asdict(self)
        return plain | {"notes": list(self.notes), "leaderboard": list(plain["leaderboard"])}

    @classmethod
    def from_json(cls, plain: Any) -> Self:
        """The inverse of `to_json`; anything else raises a ModelFileError."""
        summary = checked(plain, cls, "summary")
        if not summary.members or summary.leaderboard[0].loss is None:
            raise damaged("leaderboard")
        return summary
