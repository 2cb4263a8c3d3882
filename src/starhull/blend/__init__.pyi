from ._blend import blend_files as blend_files
from ._result import BlendResult as BlendResult
from ._truth import TruthColumns as TruthColumns
