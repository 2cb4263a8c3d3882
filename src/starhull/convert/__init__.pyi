from ._registry import (
    Request as Request,
    convert as convert,
    converts as converts,
    find_unsupported as find_unsupported,
)
from ._responses import (
    UnsuitableCandidate as UnsuitableCandidate,
    answer as answer,
    respond as respond,
)
from ._save import export as export, save as save
