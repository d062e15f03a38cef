"""Following a phone through a venue with WiFi, IMU, barometer, fixes and floor plans."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
