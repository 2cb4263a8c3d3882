from ._plot import save_plot as save_plot
from ._print import describe as describe, to_json as to_json
from ._registry import TITLES as TITLES, run_experiment as run_experiment
