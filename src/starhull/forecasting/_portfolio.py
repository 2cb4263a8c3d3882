"""The candidates: models of one series and models of all, which make different mistakes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from starhull.forecasting._history import History
from starhull.forecasting._job import Candidate, Job
from starhull.forecasting._local import DAMPED, THETA, Smoothing, seasonal_naive
from starhull.forecasting._networks import linear, networks
from starhull.forecasting._regression import regression
from starhull.forecasting._trees import boosting, calendar

BASELINE = "seasonal_naive"
FALLBACK = "theta_and_smoothing"  # It is used unless a backtest shows another to be better.
# Among similar models, fixed weights do better than any that a backtest would choose. They also
# leave the mixture's other place to a model of another kind.
_AVERAGES = {
    FALLBACK: dict.fromkeys(("theta", "theta_log", "smoothing", "smoothing_log"), 0.25),
    "network_and_boosting": {"network": 0.5, "boosting": 0.5},
}
_LONG_SEASON = 20  # A smooth curve follows one of more steps better than a mean for each step.


@dataclass(frozen=True)
class Recipe:
    """A candidate, and its share of a time limit. One with no share is quick, and always ends.

    Unless it `reads_clock`, it takes every day to have the same number of steps.
    """

    candidate: Candidate
    share: float = 0.0
    reads_clock: bool = False

    def __call__(self, job: Job) -> np.ndarray:
        forecasts = self.candidate(job)
        return forecasts if self.reads_clock else job.history.on_local_clock(job.origins, forecasts)


def default_portfolio(history: History) -> dict[str, Recipe]:
    """By name, in the order to try them."""
    recipes = {
        BASELINE: Recipe(seasonal_naive),
        "theta": Recipe(Smoothing(THETA)),
        "theta_log": Recipe(Smoothing(THETA, takes_logs=True)),
        "smoothing": Recipe(Smoothing(DAMPED)),
        "smoothing_log": Recipe(Smoothing(DAMPED, takes_logs=True)),
        "network": Recipe(networks, 4.0),
        "boosting": Recipe(boosting, 3.0, reads_clock=bool(history.panel.known)),
        "linear": Recipe(linear, 1.0),
    }
    if history.panel.past:
        recipes["linear_with_columns"] = Recipe(partial(linear, reads_others=True), 1.0)
    if history.panel.known or max(history.seasons, default=1) > _LONG_SEASON:
        recipes["calendar"] = Recipe(calendar, 1.5, reads_clock=True)
        recipes["regression"] = Recipe(regression, 2.0, reads_clock=True)
    return recipes


def mix(weights: dict[str, float], forecasts: dict[str, np.ndarray]) -> np.ndarray:
    return np.sum([weight * forecasts[name] for name, weight in weights.items()], axis=0)


def with_averages(forecasts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    complete = (name for name, parts in _AVERAGES.items() if parts.keys() <= forecasts.keys())
    return {name: mix(_AVERAGES[name], forecasts) for name in complete} | forecasts


def parts_of(names: Iterable[str]) -> list[str]:
    """The recipes to run for these candidates."""
    return list(dict.fromkeys(part for name in names for part in _AVERAGES.get(name, [name])))
