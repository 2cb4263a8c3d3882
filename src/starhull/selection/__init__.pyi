from ._cache import Cache as Cache
from ._choice import (
    MAX_NESTED_FOLDS as MAX_NESTED_FOLDS,
    Chooser as Chooser,
    HonestEstimate as HonestEstimate,
    NestedValidation as NestedValidation,
    validate_choice as validate_choice,
)
from ._fingerprint import fingerprint as fingerprint
from ._fitting import (
    Failure as Failure,
    Fit as Fit,
    Job as Job,
    Split as Split,
    draw_splits as draw_splits,
    list_failures as list_failures,
    warn_of_left_out as warn_of_left_out,
)
from ._race import Candidate as Candidate, Race as Race
from ._results import HeldOut as HeldOut, Results as Results
from ._runner import (
    OnProgress as OnProgress,
    Runner as Runner,
    Workers as Workers,
    dask_backend as dask_backend,
)
from ._scheduler import (
    CrossValidation as CrossValidation,
    Scheduler as Scheduler,
    cross_validate as cross_validate,
)
from ._scorer import (
    ONLY_METRIC as ONLY_METRIC,
    Scorer as Scorer,
    weights_for_scorers as weights_for_scorers,
)
from ._selection import (
    Entry as Entry,
    Selection as Selection,
    predict_non_members as predict_non_members,
    select as select,
    summarize as summarize,
)
