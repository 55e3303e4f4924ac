"""Polynomial chaos for things that vibrate.

Names load on first use, so importing the package costs next to nothing. `__init__.pyi` lists them.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# It needs an optional package, so a star import leaves it out.
__all__.remove("sklearn")
