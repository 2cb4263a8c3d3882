"""What a forecast returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import as_json, counted
from starhull.model import ShownInNotebook, figure


@dataclass(frozen=True)
class CandidateError:
    """One line of the leaderboard. A candidate that was left out has a `failure` and no scores."""

    name: str
    weight: float
    loss: float | None
    mase: float | None
    seconds: float
    failure: str | None


@dataclass(frozen=True, kw_only=True)
class ForecastSummary:
    """What `forecast` found. Scores are from backtests, and are None if there could be none.

    Attributes
    ----------
    n_rows, n_series, horizon : int
    frequency : str
        One step in words, such as "day" or "15 minutes".
    seasons : tuple of int
        The cycles that were used, in steps. The first is that of seasonal naive and of MASE.
    loss : str
        The name of the loss.
    statistic : str
        What a prediction is: "median", "mean", "quantile" or, for other losses, "typical value".
    members : dict of str to float
        The weight of each candidate in the forecast.
    leaderboard : tuple
        Each candidate's `name`, `weight`, `loss`, `mase`, `seconds` and `failure`, best first.
    n_origins : int
        The number of past times from which the backtest forecast.
    mase, naive_mase : float or None
        The mean absolute error, over each series' mean change from season to season, of the
        mixture and of seasonal naive. No value is scored by a mixture that it helped to choose.
    wape, naive_wape : float or None
        The sum of absolute errors, over the sum of absolute values.
    mase_by_step, naive_mase_by_step : tuple of float
        For each step that the backtest reached.
    n_scored, n_beat_naive : int
        The series that were backtested, and those whose loss was under seasonal naive's.
    interval : float or None
        The share of values that `lower` and `upper` should hold.
    absent_rows : {"unknown", "zero"}
        How a time with no row was read.
    counts : dict of str to int
        How many series have gaps, start late, have ended and so on.
    notes : tuple of str
        How the table was read, and what the forecast lacked.
    """

    target: str
    n_rows: int
    n_series: int
    horizon: int
    frequency: str
    seasons: tuple[int, ...]
    loss: str
    statistic: str
    members: dict[str, float]
    leaderboard: tuple[CandidateError, ...] = ()
    n_origins: int = 0
    mase: float | None = None
    naive_mase: float | None = None
    wape: float | None = None
    naive_wape: float | None = None
    mase_by_step: tuple[float, ...] = ()
    naive_mase_by_step: tuple[float, ...] = ()
    n_scored: int = 0
    n_beat_naive: int = 0
    interval: float | None
    absent_rows: str
    counts: dict[str, int]
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        """The summary as plain dicts, lists, text and numbers."""
        return as_json(self)


class Path(NamedTuple):
    """Values at some times, which are datetime64 or numbers. `band` has a row for each end."""

    times: np.ndarray
    values: np.ndarray
    band: np.ndarray | None = None


class Example(NamedTuple):
    """A series for the report: its recent history, some of its backtests, and its forecast."""

    label: str
    mase: float | None
    history: Path
    backtests: list[Path]
    future: Path


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Forecast(ShownInNotebook):
    """The result of `forecast`.

    Attributes
    ----------
    table : data frame, or dict of arrays
        A row for each series and future time: the series and time columns, `prediction` and, with
        an `interval`, `lower` and `upper`. It is a frame of the same kind if the input was one.
    summary : ForecastSummary
    """

    table: Any
    summary: ForecastSummary
    largest: list[Example]
    worst: list[Example]
    inputs: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        summary, scores = self.summary, "not backtested"
        if summary.mase is not None:
            scores = f"MASE {figure(summary.mase)}, against {figure(summary.naive_mase)} for naive"
        steps = f"{counted(summary.horizon, 'step')} of {summary.n_series:,} series"
        return f"<Forecast of {summary.target!r}, {steps}: {scores}>"
