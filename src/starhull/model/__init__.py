"""Fitted predictors as plain arrays, and the model file. Nothing here needs scikit-learn."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
