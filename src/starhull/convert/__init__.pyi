from ._composites import align_classes as align_classes
from ._registry import Request as Request, convert as convert, find_unsupported as find_unsupported
from ._responses import (
    UnsuitableCandidate as UnsuitableCandidate,
    as_method_output as as_method_output,
    predict_for_loss as predict_for_loss,
)
from ._save import MAX_CHECK_ROWS as MAX_CHECK_ROWS, export as export, save as save
