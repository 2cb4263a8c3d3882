"""A fitted function as a tree of parts, which hold plain arrays and need only NumPy."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
