"""The L5IN+ workbench: upload, ground truth, simulation, fusion, comparison and export."""

import lazy_loader

# The worker process imports this package too, and has no use for Dash.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
