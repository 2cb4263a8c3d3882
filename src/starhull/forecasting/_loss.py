"""What a forecast minimises, and so whether it gives medians, means or quantiles."""

from dataclasses import replace

import numpy as np

from starhull._runtime import InputError, option
from starhull.forecasting._options import ForecastOptions
from starhull.forecasting._panel import Panel
from starhull.losses import (
    Absolute,
    Loss,
    Objective,
    Quantile,
    Squared,
    SquaredLog,
    describe_domain,
    loss_name,
    objective_of,
    outside_domain,
    resolve_loss,
    with_rounded_kink,
)

_RECENT_VALUES = 200  # These show whether a series is intermittent.
_SHARE_OF_ZEROS = 1 / 3  # Of an intermittent series' values.
_SHARE_INTERMITTENT = 0.1  # Of the series. From here on, all get means.
_KINK_WIDTH = 0.05  # In a series' scale. Networks train on a parabola inside it.


def count_intermittent(panel: Panel) -> int:
    n_zeros = np.zeros(len(panel), int)
    sizes = np.minimum(panel.ends - panel.starts, _RECENT_VALUES)
    for lag in range(1, sizes.max() + 1):
        n_zeros += (panel.values[panel.ends - np.minimum(lag, sizes)] == 0) & (lag <= sizes)
    return int(np.sum((n_zeros > _SHARE_OF_ZEROS * sizes) & (n_zeros < sizes)))


def choose_loss(panel: Panel, options: ForecastOptions, n_intermittent: int) -> Loss:
    """The median of intermittent demand is mostly 0, which is no use for planning."""
    if options.loss is None:
        is_intermittent = n_intermittent >= _SHARE_INTERMITTENT * len(panel)
        return Squared() if is_intermittent else Absolute()
    loss = resolve_loss(options.loss)
    if loss.task != "regression" or loss.takes != "means":
        raise InputError(f"{option('loss', loss_name(loss))} is for classes: leave it out.")
    if outside_domain(loss, panel.values).any():
        raise InputError(
            f"The {loss_name(loss)} loss needs every {options.target!r} to be "
            f"{describe_domain(loss)}. Use {option('loss', 'squared_error')} for means."
        )
    return loss


def training_objective(loss: Loss) -> Objective:
    """Candidates learn changes, so they need a loss of differences with the same best forecast."""
    objective = objective_of(loss, 0)
    if objective.link != "identity" or objective.is_surrogate:
        objective = objective_of(Absolute() if isinstance(loss, SquaredLog) else Squared(), 0)
    if isinstance(objective.loss, Absolute | Quantile):
        return replace(objective, score_loss=with_rounded_kink(objective.loss, _KINK_WIDTH))
    return objective


def name_statistic(loss: Loss) -> str:
    if loss in (Absolute(), Quantile(0.5)):
        return "median"
    if isinstance(loss, Quantile):
        return "quantile"
    return "mean" if training_objective(loss).predicts_mean else "typical value"
