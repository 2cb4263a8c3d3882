from ._composites import convert_mixture as convert_mixture
from ._registry import (
    Request as Request,
    convert as convert,
    converts as converts,
    find_unsupported as find_unsupported,
    walk_estimators as walk_estimators,
)
from ._responses import (
    OffsetRegressor as OffsetRegressor,
    RecordsOffset as RecordsOffset,
    UnsuitableCandidate as UnsuitableCandidate,
    align_classes as align_classes,
    as_method_output as as_method_output,
    final_step as final_step,
    predict_for_loss as predict_for_loss,
    was_fitted_with_offset as was_fitted_with_offset,
)
from ._save import (
    MAX_CHECK_ROWS as MAX_CHECK_ROWS,
    PredictsByGraph as PredictsByGraph,
    export as export,
    save as save,
)
from ._trees import raw_scores as raw_scores
