"""The plots of a forecast. Each returns its caption."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from starhull.forecasting import Example, ForecastSummary, Path
from starhull.report._axes import BLUE, DARK_GREY, GREY, ORANGE, finish, legend
from starhull.report._forecasts import baseline
from starhull.report._text import capital


def draw_series(ax: Axes, example: Example, summary: ForecastSummary) -> str:
    _draw_path(ax, example.history, DARK_GREY, "History", width=1.0)
    for index, backtest in enumerate(example.backtests):
        _draw_path(ax, backtest, ORANGE, "" if index else "Backtest")
    _draw_path(ax, example.future, BLUE, "Forecast")
    finish(ax, "", summary.target)
    if (kind := example.future.times.dtype.kind) == "M":
        locator = AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=kind == "i"))
    legend(ax)
    score = "Not backtested." if example.mase is None else f"Backtest MASE {example.mase:,.3f}."
    level = summary.interval
    return f"{score} Bands should hold {100 * level:g}% of values." if level else score


def draw_steps(ax: Axes, summary: ForecastSummary) -> str:
    steps = np.arange(len(summary.mase_by_step)) + 1
    _draw_path(ax, Path(steps, np.array(summary.mase_by_step)), BLUE, "Forecast")
    naive = Path(steps, np.array(summary.naive_mase_by_step))
    _draw_path(ax, naive, GREY, capital(baseline(summary)))
    finish(ax, "Steps ahead", "MASE")
    ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    legend(ax)
    is_cut = len(steps) < summary.horizon
    return "In the backtests; lower is better." + " They reach no further ahead." * is_cut


def _draw_path(ax: Axes, path: Path, color: str, label: str, width: float = 1.5) -> None:
    """A value with no neighbour makes no line, so it gets a dot, and its band a bar."""
    times, values, band = path
    is_known = np.pad(~np.isnan(values), 1)
    is_alone = is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]
    ax.plot(times, values, color=color, lw=width, label=label)
    ax.plot(times[is_alone], values[is_alone], "o", color=color, ms=2.5 * width)
    if band is not None and len(times) == 1:
        ax.vlines(times, *band, color=color, alpha=0.25, lw=5)
    elif band is not None:
        ax.fill_between(times, *band, color=color, alpha=0.18, lw=0)
