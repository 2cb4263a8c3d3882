"""What every other package needs: errors, the clock, files, threads, the JIT and Dask arrays."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
