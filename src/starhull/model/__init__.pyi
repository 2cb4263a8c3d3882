from ._archive import model_file_kind as model_file_kind
from ._background import Background as Background, summarise_rows as summarise_rows
from ._calibration import (
    has_enough_to_calibrate as has_enough_to_calibrate,
    recalibrate as recalibrate,
    score_rows as score_rows,
)
from ._comparison import Comparison as Comparison
from ._diagnostics import (
    Diagnostics as Diagnostics,
    RowSample as RowSample,
    ScoredRows as ScoredRows,
)
from ._document import (
    EstimatorDocument as EstimatorDocument,
    Labels as Labels,
    Lineup as Lineup,
    TableDocument as TableDocument,
)
from ._drift import MIN_DRIFT_ROWS as MIN_DRIFT_ROWS
from ._evaluation import Evaluation as Evaluation
from ._inputs import (
    as_floats as as_floats,
    as_table as as_table,
    category_codes as category_codes,
    find_text_columns as find_text_columns,
    float32_columns as float32_columns,
    has_dates as has_dates,
)
from ._load import (
    TablePredictor as TablePredictor,
    load as load,
    load_table_model as load_table_model,
)
from ._notebook import ResultTable as ResultTable, ShownInNotebook as ShownInNotebook
from ._options import (
    HEADER as HEADER,
    FitOptions as FitOptions,
    Headers as Headers,
    NJobs as NJobs,
    Seconds as Seconds,
    Seed as Seed,
    Switch as Switch,
)
from ._predictor import Predictor as Predictor, check_offset as check_offset
from ._profile import (
    BLANK as BLANK,
    LEVELS as LEVELS,
    N_SHARES as N_SHARES,
    TOO_LOW as TOO_LOW,
    Drift as Drift,
    Profile as Profile,
    as_shares as as_shares,
    count_cells as count_cells,
    flag_cells as flag_cells,
    profiled as profiled,
    profiled_lines as profiled_lines,
)
from ._scorecard import WeakSegment as WeakSegment, figure as figure
from ._summary import (
    CandidateScore as CandidateScore,
    NaiveComparison as NaiveComparison,
    Origin as Origin,
    Status as Status,
    Summary as Summary,
)
from ._table_model import TableModel as TableModel
from ._test_rows import (
    TestSet as TestSet,
    parse_for_testing as parse_for_testing,
    read_test_set as read_test_set,
    time_feature as time_feature,
    with_units as with_units,
)
from .explain._importance import (
    MAX_SHOWN as MAX_SHOWN,
    Importance as Importance,
    measure_importance as measure_importance,
    measure_moves as measure_moves,
)
from .explain._shapley import Explainer as Explainer
from .explain._table import TableExplainer as TableExplainer
from .export._write import EXPORT as EXPORT
from .monitoring._monitor import Monitoring as Monitoring
from .scoring._evaluate import evaluate_predictions as evaluate_predictions
from .scoring._scores import (
    metric_values as metric_values,
    score_beside_constant as score_beside_constant,
)
from .scoring._weak_segments import (
    find_weak_segments as find_weak_segments,
    sample_to_search as sample_to_search,
)
from .task._base import Task as Task
from .task._classes import ClassTask as ClassTask
from .task._kinds import (
    AnyTask as AnyTask,
    read_task as read_task,
    stated_task_name as stated_task_name,
)
from .task._metrics import METRICS as METRICS, Ranking as Ranking, metric_label as metric_label
from .task._numbers import LogTask as LogTask
