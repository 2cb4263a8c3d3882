"""Running the candidates from past origins, so that the star can choose among them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deadline, OutOfTime, interrupted_at, now
from starhull.fitting import OnProgress, Progress, Workers
from starhull.forecasting._history import History, Origins
from starhull.forecasting._job import Candidate, Job, TooLittleHistory
from starhull.forecasting._portfolio import Recipe, parts_of, with_averages

_MAX_VALUES = 2_000_000  # That each candidate forecasts, unless one origin alone has more.
_VALUES_PER_SECOND = 20_000  # Under a time limit, fewer origins are better than fewer candidates.
_ENOUGH_ORIGINS = 300  # Over all series. With few series, the backtest goes further back for them.
_ORIGINS_OF_MANY = 12  # For each series.
_ORIGINS_OF_ONE = 48  # Unless the horizon is short.
_MIN_HORIZONS = 6  # The backtest goes back this many, if the series are long enough.
_MAX_SHARE = 0.45  # Of a typical series, unless one horizon is more.
_SHARE_PER_FOLD = 0.15  # Global models are fitted again when the series have grown by this much.
_MAX_FOLDS = 3
_VALUES_IN_FOLDS = 400_000  # Together. A large table gains little from a fresher fit.
_SHARE_TOO_EARLY = 0.2  # If the series end at different times, little comes before these origins.
_OVERRUN = 2.0  # A fit is stopped at this multiple of its time.


@dataclass(frozen=True, eq=False)
class Backtest:
    """Past origins, the earliest first, with each candidate's forecasts from them.

    Attributes
    ----------
    cuts : ndarray
        How long before the end of its series each origin lies.
    folds : list of slice
        The origins that share a fit, which learns only from before the first of them.
    """

    history: History
    origins: Origins
    cuts: np.ndarray
    folds: list[slice]
    forecasts: dict[str, np.ndarray] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    @cached_property
    def truth(self) -> np.ndarray:
        """What followed each origin. It is NaN where that is not known."""
        panel = self.history.panel
        return panel.values[self.origins.cells[:, None] + np.arange(panel.horizon)]

    @property
    def n_values(self) -> int:
        """The known values that were forecast, each counted once."""
        cells = self.origins.cells[:, None] + np.arange(self.history.panel.horizon)
        return len(np.unique(cells[~np.isnan(self.truth)]))


def plan_backtest(history: History, deadline: Deadline) -> Backtest:
    """Late origins are scored on as many steps as the series have after them."""
    panel, lengths = history.panel, history.panel.ends - history.panel.starts
    length = float(np.median(lengths[lengths >= min(panel.horizon + 2, lengths.max())]))
    n_values = min(_MAX_VALUES, _VALUES_PER_SECOND * max(deadline.seconds_left, 1))
    distinct = _choose_cuts(history, length, n_values)
    cuts, series = distinct.repeat(len(panel)), np.tile(np.arange(len(panel)), len(distinct))
    every = Backtest(history, Origins(series, panel.ends[series] - cuts), cuts, [])
    rows = np.flatnonzero(cuts < lengths[series] - 1)
    rows = rows[~np.isnan(replace(every, origins=every.origins.take(rows)).truth).all(axis=1)]
    moments = history.moments(*every.origins)
    rows = rows[np.argsort(moments[rows], kind="stable")]
    if np.ptp(history.first_moments + lengths):
        rows = rows[int(_SHARE_TOO_EARLY * len(rows)) :]
    n_folds = min(_MAX_FOLDS, ceil(distinct[0] / (_SHARE_PER_FOLD * length) - 0.1))
    n_folds = max(1, min(n_folds, _VALUES_IN_FOLDS // len(panel.values)))
    firsts = [moments[part[0]] for part in np.array_split(rows, n_folds) if len(part)]
    edges = np.unique([*np.searchsorted(moments[rows], firsts), len(rows)]).tolist()
    folds = [slice(*pair) for pair in pairwise(edges)]
    return Backtest(history, every.origins.take(rows), cuts[rows], folds)


def _choose_cuts(history: History, length: float, n_values: float) -> np.ndarray:
    """How long before the end each origin lies, for series of about this length."""
    n_series, season, horizon = len(history.panel), history.season, history.panel.horizon
    n_wanted = ceil(_ENOUGH_ORIGINS / n_series)
    most = np.clip(n_wanted, _ORIGINS_OF_MANY, max(_ORIGINS_OF_ONE, _ENOUGH_ORIGINS // horizon))
    n_origins = int(np.clip(n_values / (n_series * horizon), 1, most))
    span = horizon * min(n_origins, max(_MIN_HORIZONS, n_wanted))
    span = ceil(min(span, max(_MAX_SHARE * length, min(horizon, length / 2))))
    stride = ceil(span / n_origins)
    # If that costs few origins, each step falls in the part of the season where it will fall later.
    if season < 2 * stride and 4 * season <= span:
        stride = ceil(stride / season) * season
    return np.arange(ceil(span / stride), 0, -1) * stride


class Outcome(NamedTuple):
    """What became of one job. It has a `forecast` or a `failure`."""

    name: str
    fold: int
    seconds: float
    forecast: np.ndarray | None
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Runner:
    """Runs candidates side by side. `job` is that of the future, and the others' pattern."""

    recipes: Mapping[str, Recipe]
    job: Job
    workers: Workers
    on_progress: OnProgress

    def run_backtest(self, backtest: Backtest, deadline: Deadline) -> Backtest:
        """Returns it with its forecasts. A candidate that fails in any fold is left out."""
        moments = backtest.history.moments(*backtest.origins)
        jobs = [
            replace(self.job, until=int(moments[rows][0]), origins=backtest.origins.take(rows))
            for rows in backtest.folds
        ]
        forecasts = {name: np.empty(backtest.truth.shape) for name in self.recipes}
        seconds, failures = dict.fromkeys(self.recipes, 0.0), {}
        for outcome in self._run(list(self.recipes), jobs, deadline):
            seconds[outcome.name] += outcome.seconds
            if outcome.failure is None:
                forecasts[outcome.name][backtest.folds[outcome.fold]] = outcome.forecast
            else:
                failures[outcome.name] = outcome.failure
        forecasts = {name: rows for name, rows in forecasts.items() if name not in failures}
        return replace(
            backtest, forecasts=with_averages(forecasts), failures=failures, seconds=seconds
        )

    def run_future(
        self, names: Sequence[str], backtest: Backtest, deadline: Deadline
    ) -> dict[str, np.ndarray]:
        """These are not interrupted, and get no less time than the fits that were backtested."""
        parts = parts_of(names)
        seconds = sum(backtest.seconds[part] for part in parts) / max(1, len(backtest.folds))
        outcomes = self._run(parts, [self.job], Deadline(max(deadline.seconds_left, seconds)))
        # A global model that finds too little to learn from leaves Theta's forecast as it is.
        theta = partial(self.recipes["theta"], self.job)
        return with_averages(
            {o.name: theta() if o.forecast is None else o.forecast for o in outcomes}
        )

    def _run(self, names: Sequence[str], jobs: list[Job], deadline: Deadline) -> Iterator[Outcome]:
        failed = set()

        def calls() -> Iterator[tuple[Any, ...]]:
            """Each job gets its share of the time that is left when a worker is free for it."""
            waiting = sum(self.recipes[name].share for name in names) * len(jobs)
            for name in names:
                share = self.recipes[name].share
                for fold, job in enumerate(jobs):
                    part = min(1.0, self.workers.count * share / waiting) if share else 1.0
                    waiting -= share
                    seconds = part * deadline.seconds_left
                    may_stop = share and job.until is not None
                    limit = min(_OVERRUN * seconds, deadline.seconds_left) if may_stop else inf
                    if name not in failed:
                        fields = (job.until, job.origins, Deadline(seconds), Deadline(limit))
                        yield name, fold, self.recipes[name], self.job, *fields

        outcomes = self.workers.map(_run_job, calls(), [self.job], one_at_a_time=True)
        for done, outcome in enumerate(outcomes, start=1):
            name, fold, _, _, failure = outcome
            failed.update([name] if failure else [])
            if self.on_progress is not None:
                split = None if jobs[fold].until is None else fold
                self.on_progress(Progress(name, split, done, len(names) * len(jobs), failure))
            yield outcome


def _run_job(
    name: str,
    fold: int,
    candidate: Candidate,
    pattern: Job,
    until: int | None,
    origins: Origins,
    deadline: Deadline,
    limit: Deadline,
) -> Outcome:
    """The `pattern` holds the series, and so comes apart: a cluster is sent it only once."""
    start = now()
    try:
        with interrupted_at(limit):
            forecast = candidate(replace(pattern, until=until, origins=origins, deadline=deadline))
    except OutOfTime:
        return Outcome(name, fold, now() - start, None, "not backtested within the time limit")
    except TooLittleHistory:
        return Outcome(name, fold, now() - start, None, "skipped: too few values to learn from")
    return Outcome(name, fold, now() - start, forecast)
