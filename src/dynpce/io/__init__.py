"""Users' files: tables, runs, matrices and measured responses; and saved surrogates."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
