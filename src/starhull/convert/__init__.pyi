from ._offset import (
    OffsetRows as OffsetRows,
    bind_offset as bind_offset,
    final_step as final_step,
    predict_parameters as predict_parameters,
    was_fitted_with_offset as was_fitted_with_offset,
)
from ._registry import (
    Request as Request,
    convert as convert,
    find_unsupported as find_unsupported,
    walk_estimators as walk_estimators,
)
from ._responses import (
    UnsuitableCandidate as UnsuitableCandidate,
    align_classes as align_classes,
    as_method_output as as_method_output,
    predict_for_loss as predict_for_loss,
)
from ._save import MAX_CHECK_ROWS as MAX_CHECK_ROWS, export as export, save as save
from ._trees import raw_scores as raw_scores
