"""The candidates: models of one series and models of all, which make different mistakes."""

from typing import NamedTuple

from starhull.forecasting._history import History
from starhull.forecasting._job import Average, Candidate
from starhull.forecasting._local import AVERAGE, DAMPED, THETA, Smoothing, seasonal_naive
from starhull.forecasting._networks import Network, linear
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
    networks = (
        Network(is_long=True, is_symmetric=False),
        Network(is_long=False, is_symmetric=True),
        Network(is_long=True, is_symmetric=True),
        Network(is_long=False, is_symmetric=False),
    )
    recipes = {
        BASELINE: Recipe(seasonal_naive),
        FALLBACK: Recipe(Average(AVERAGE)),
        "theta": Recipe(Smoothing(THETA, takes_logs=True), 0.3),
        "smoothing": Recipe(Smoothing(DAMPED), 0.5),
        "linear": Recipe(linear, 0.7),
        "network": Recipe(Average(networks), 4.0),
        "boosting": Recipe(boosting, 3.0),
    }
    if history.panel.known or max(history.seasons, default=1) > _LONG_SEASON:
        recipes |= {"regression": Recipe(regression, 2.0), "calendar": Recipe(calendar, 2.0)}
    return recipes
