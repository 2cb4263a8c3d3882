from ._output import (
    describe as describe,
    plot_destinations as plot_destinations,
    save_plot as save_plot,
    to_json as to_json,
)
from ._registry import TITLES as TITLES, run_experiment as run_experiment
