"""What a linear or additive model's terms are: estimates, their errors, and curves."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
