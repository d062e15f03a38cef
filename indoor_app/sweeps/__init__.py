"""Sweeps: many training runs, ranked on held-out data. docs/sweeps.md is their manual."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
