from ._findings import star_findings as star_findings
from ._fit import fit_problem as fit_problem, fit_table as fit_table
from ._metrics import Metric as Metric
from ._options import FitOptions as FitOptions
from ._problem import (
    check_loss as check_loss,
    check_range as check_range,
    read_problem as read_problem,
)
