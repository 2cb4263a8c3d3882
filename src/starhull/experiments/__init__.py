"""The claims of the sources, as seeded experiments. `starhull reproduce` is their interface."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
