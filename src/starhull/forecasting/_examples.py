"""The series that a report draws: the largest, and those that were forecast worst."""

import numpy as np

from starhull.forecasting._choice import Choice
from starhull.forecasting._history import Origins
from starhull.forecasting._reading import SeriesTable
from starhull.forecasting._result import Example, Path

_N_EXAMPLES = 4  # Of each kind.
_MAX_BACKTESTS = 3


def choose_examples(
    table: SeriesTable, choice: Choice, past: list[np.ndarray], future: list[np.ndarray]
) -> tuple[list[Example], list[Example]]:
    """`past` and `future` hold the forecasts and then any ends, of the backtest and the future."""
    backtest, panel, horizon = choice.backtest, table.panel, table.panel.horizon
    errors = choice.by_series(choice.scaled_errors(choice.forecasts))
    reach = max((_MAX_BACKTESTS + 2) * horizon, 3 * backtest.history.season, 40)

    def times(series: int, cells: np.ndarray) -> np.ndarray:
        steps = backtest.history.steps(np.array(series), cells)
        days = panel.timeline.days(steps)
        return panel.timeline.times(steps) if days is None else (days * 864e5).astype("M8[ms]")

    def path(series: int, origin: int, rows: np.ndarray) -> Path:
        cells = origin + np.arange(rows.shape[1])
        return Path(
            times(series, cells), rows[0].copy(), rows[1:].copy() if len(rows) > 1 else None
        )

    def example(series: int) -> Example:
        end = free_from = panel.ends[series]
        first, backtests = max(panel.starts[series], end - reach), list[Path]()
        latest = np.flatnonzero(backtest.origins.series == series)[::-1]
        for row, origin in zip(latest, backtest.origins.cells[latest], strict=True):
            # The latest whole horizons that do not overlap, or else the longest part of one.
            if first < origin <= free_from - horizon or (row == latest[-1] and not backtests):
                backtests.append(
                    path(series, origin, np.array([rows[row, : end - origin] for rows in past]))
                )
                free_from = origin
        history = path(series, first, panel.values[None, first:end])
        mase = None if np.isnan(errors[series]) else float(errors[series])
        ahead = path(series, end, np.array([rows[series] for rows in future]))
        return Example(table.label(series), mase, history, backtests[:_MAX_BACKTESTS], ahead)

    sizes = backtest.history.statistics(Origins(np.arange(len(panel)), panel.ends), 1, reach).mean
    largest = np.argsort(-np.abs(sizes), kind="stable")[:_N_EXAMPLES].tolist()
    ranked = np.argsort(-errors, kind="stable")[: min(2 * _N_EXAMPLES, np.sum(~np.isnan(errors)))]
    worst = [series for series in ranked.tolist() if series not in largest][:_N_EXAMPLES]
    return [*map(example, largest)], [*map(example, worst)]
