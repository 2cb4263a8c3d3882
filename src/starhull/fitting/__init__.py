"""From a table to a model: splits, the portfolio, the race, and `blend`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
