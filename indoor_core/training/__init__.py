"""The one training loop, with its checkpoints, devices and workdirs."""

import lazy_loader

# Lazily, so that reading a config loads no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
