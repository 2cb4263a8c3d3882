"""Other people's prediction files in, a mixture and a submission out."""

from starhull.tabular.blend._blend import blend_files
from starhull.tabular.blend._result import BlendResult

__all__ = ["BlendResult", "blend_files"]
