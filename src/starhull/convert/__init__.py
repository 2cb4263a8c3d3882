"""Converts fitted estimators to graphs of parts, which a model file can store."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
