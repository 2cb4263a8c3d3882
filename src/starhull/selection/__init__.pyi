from ._cross_validation import (
    CrossValidation as CrossValidation,
    HeldOut as HeldOut,
    draw_splits as draw_splits,
    refit as refit,
)
from ._dispatch import dask_backend as dask_backend
from ._fitting import (
    Allowance as Allowance,
    Candidate as Candidate,
    Fit as Fit,
    Split as Split,
    Stages as Stages,
    fit_and_predict as fit_and_predict,
)
from ._honest import (
    _MOST_FOLDS as _MOST_FOLDS,
    DeferredEstimate as DeferredEstimate,
    HonestEstimate as HonestEstimate,
    estimate_honestly as estimate_honestly,
)
from ._judge import ONLY_METRIC as ONLY_METRIC, Judge as Judge, offer_weights as offer_weights
from ._runner import OnProgress as OnProgress, Runner as Runner
from ._selection import (
    Chooser as Chooser,
    Selection as Selection,
    list_failures as list_failures,
    select as select,
)
