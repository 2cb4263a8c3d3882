"""Ship two models: the winner and its best partner."""

import lazy_loader

__version__ = "0.2.0"

# Each name in __init__.pyi is imported when it is first used, so `import starhull` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
