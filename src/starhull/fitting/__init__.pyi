from ._compile import COMPILING as COMPILING, compile_all as compile_all
from ._fit import (
    fit_planned as fit_planned,
    fit_table as fit_table,
    fit_with_options as fit_with_options,
    show_options as show_options,
)
from ._progress import notebook_progress as notebook_progress, progress_words as progress_words
from ._reading import read_and_plan_with_y as read_and_plan_with_y
from ._refit import refit_table as refit_table
from ._splits import N_FOLDS as N_FOLDS
from .blend._blend import blend_files as blend_files
from .blend._result import BlendResult as BlendResult
from .learners._base import MAX_PLAIN_CATEGORIES as MAX_PLAIN_CATEGORIES, Model as Model
from .learners._estimator import (
    EstimatorLearner as EstimatorLearner,
    EstimatorModel as EstimatorModel,
    check_candidates as check_candidates,
    is_estimator as is_estimator,
    named_pairs as named_pairs,
    weight_keyword as weight_keyword,
    with_weights as with_weights,
)
from .learners._leafwise import LeafwiseBoosting as LeafwiseBoosting
from .selection._cache import Cache as Cache, fingerprint as fingerprint
from .selection._choice import Chooser as Chooser, HonestEstimate as HonestEstimate
from .selection._cross_validation import (
    CrossValidation as CrossValidation,
    HeldOut as HeldOut,
    cross_validate as cross_validate,
)
from .selection._job import (
    Job as Job,
    JobResult as JobResult,
    Split as Split,
    warn_of_left_out as warn_of_left_out,
)
from .selection._runner import (
    OnProgress as OnProgress,
    Progress as Progress,
    Runner as Runner,
    Workers as Workers,
    count_workers as count_workers,
    fitting_on as fitting_on,
    one_thread_per_fit as one_thread_per_fit,
)
from .selection._scorer import (
    ONLY_METRIC as ONLY_METRIC,
    Scorer as Scorer,
    weights_for_scorers as weights_for_scorers,
)
from .selection._selection import Selection as Selection, choose_and_refit as choose_and_refit
from .selection._summary import leaderboard as leaderboard
