"""From fitted scikit-learn estimators to the parts of `starhull.model`, by public names only."""

# Importing these registers their exporters.
from starhull.estimators._export import (  # noqa: F401
    _composites,
    _encoders,
    _glm,
    _linear,
    _neural,
    _transformers,
    _trees,
)
from starhull.estimators._export._save import export, save

__all__ = ["export", "save"]
