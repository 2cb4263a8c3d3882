"""The candidates: models of one series and models of all, which make different mistakes."""

from typing import NamedTuple

from starhull.forecasting._history import History
from starhull.forecasting._job import Candidate
from starhull.forecasting._local import (
    DAMPED,
    THETA,
    Smoothing,
    seasonal_naive,
    theta_and_smoothing,
)
from starhull.forecasting._networks import linear, networks
from starhull.forecasting._regression import regression
from starhull.forecasting._trees import boosting, calendar

BASELINE = "seasonal_naive"
FALLBACK = "theta_and_smoothing"  # It is used where no backtest can show another to be better.
_LONG_SEASON = 20  # A smooth curve follows one of more steps better than a mean for each step.


class Recipe(NamedTuple):
    """A candidate, and its share of a time limit. One with no share is quick, and always ends."""

    candidate: Candidate
    share: float = 0.0


def default_portfolio(history: History) -> dict[str, Recipe]:
    """By name, in the order to try them."""
    recipes = {
        BASELINE: Recipe(seasonal_naive),
        FALLBACK: Recipe(theta_and_smoothing),
        "theta": Recipe(Smoothing(THETA, takes_logs=True), 0.3),
        "smoothing": Recipe(Smoothing(DAMPED), 0.5),
        "linear": Recipe(linear, 0.7),
        "network": Recipe(networks, 4.0),
        "boosting": Recipe(boosting, 3.0),
    }
    if history.panel.known or max(history.seasons, default=1) > _LONG_SEASON:
        recipes |= {"regression": Recipe(regression, 2.0), "calendar": Recipe(calendar, 2.0)}
    return recipes
