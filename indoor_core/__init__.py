"""What WiFi, odometry and fusion share: data types, files, training and metrics."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so importing stays cheap.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
