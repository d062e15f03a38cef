"""What `train` runs: one module for each `config.experiment`, with `run(config, workdir)`.

One that can be swept also has `load_data(config.data)`, whose result has a `sha256`.
"""

import importlib
from types import ModuleType


def named(name: str) -> ModuleType:
    """Imports that experiment alone."""
    return importlib.import_module(f"{__name__}.{name}")
