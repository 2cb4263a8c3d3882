"""Other libraries' fitted estimators as graphs, read through their public attributes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
