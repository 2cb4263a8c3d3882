"""The options of a forecast. The command reads them for `--help`, so this loads no NumPy."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from starhull._runtime import UsageError, fraction, option, whole_number
from starhull.model import HEADER, Headers, NJobs, Seconds, Seed, Switch
from starhull.tables import ReadOptions

MAX_HORIZON = 10_000


@dataclass(frozen=True)
class ForecastOptions(ReadOptions):
    """What a user asks of a forecast.

    Parameters
    ----------
    target : str
        The column to forecast.
    time : str
        The column of dates, or of numbers such as years.
    horizon : int
        How many steps ahead to forecast, such as 28 for four weeks of daily rows.
    series : sequence of str
        The columns that together name a series, such as the store and the item. With none, the
        table is one series.
    future : path, data frame or sequence of str, optional
        A table of what is known ahead, such as prices, for the times to forecast. If the main table
        has those rows itself, with blank targets, name the columns instead.
    drop : sequence of str
        Columns to leave out.
    interval : float, optional
        The share of values, such as 0.9, that `lower` and `upper` should hold.
    loss : str or starhull.losses.Loss, optional
        What to minimise, on each series' own scale. The default is absolute_error, which gives
        medians, or squared_error, which gives means, if a tenth of the series are often 0.
        Others are huber,
        poisson, gamma, tweedie:1.5, quantile:0.9 and rmsle.
    time_limit : float, optional
        Seconds for the whole forecast. Candidates are made smaller, or left out, to end in time.
    n_jobs : int, optional
        Fits to run at once. By default there is one for each core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the fits. Unless it is on this
        machine's loopback, it must start with tls://.
    insecure : bool, default=False
        Allow any scheduler, though the table then crosses the network without encryption.
    random_state : int, default=0
        Seeds the candidates. With no time limit, the same seed gives the same forecast.
    """

    target: Annotated[str, HEADER]
    _: KW_ONLY
    time: Annotated[str, HEADER]
    horizon: Annotated[int, whole_number(1, MAX_HORIZON)]
    series: Headers = ()
    future: Any = None
    drop: Headers = ()
    interval: Annotated[float | None, fraction(0.9)] = None
    loss: Any = None
    time_limit: Seconds = None
    n_jobs: NJobs = None
    scheduler: str | None = None
    insecure: Switch = False
    random_state: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        headers = [self.target, self.time, *self.series, *self.drop]
        if repeated := [name for name in headers if headers.count(name) > 1]:
            roles = ", ".join(map(option, ("target", "time", "series", "drop")))
            raise UsageError(f"{repeated[0]!r} can be only one of {roles}.")
