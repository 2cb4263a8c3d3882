"""The portfolio's learners. Each takes a table's own matrix, and yields ever richer models."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
