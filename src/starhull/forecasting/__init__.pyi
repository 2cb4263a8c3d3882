from ._forecast import (
    compile_forecast as compile_forecast,
    forecast as forecast,
    forecast_with_options as forecast_with_options,
)
from ._options import ForecastOptions as ForecastOptions
from ._result import (
    Example as Example,
    Forecast as Forecast,
    ForecastSummary as ForecastSummary,
    Path as Path,
)
