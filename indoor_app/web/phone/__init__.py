"""The pages for a phone, the recorder and the route guide, with their endpoints."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
