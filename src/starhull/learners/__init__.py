"""Learners: each turns a training set into a sequence of ever richer models, called stages."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
