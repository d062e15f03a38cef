"""Importing the project changes nothing in the process that its dependencies do not."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("configs", "fusion", "hytra_jax", "indoor_app", "indoor_core", "odometry_jax")


def process_state():
    import gc
    import logging
    import signal
    import threading
    import warnings

    import jax
    import matplotlib

    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, warnings.showwarning),
        "warnings filters": list(warnings.filters),
        "os.environ": dict(os.environ),
        "logging": {
            log.name: (log.level, [*log.handlers], [*log.filters])
            for log in loggers
            if isinstance(log, logging.Logger) and (log.level or log.handlers or log.filters)
        },
        "jax.config": dict(jax.config.values),
        "matplotlib": dict(matplotlib.rcParams.copy().find_all("^(?!backend)")),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "sys.path": list(sys.path),
        "gc": gc.get_threshold(),
    }


def print_what_importing_changes():
    import ast
    import contextlib
    import importlib

    files = [file for package in PACKAGES for file in sorted((ROOT / package).rglob("*.py"))]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if is_import and not (line := ast.unparse(node)).split()[1].startswith(PACKAGES):
            with contextlib.suppress(ImportError):  # An extra that is not installed.
                exec(line, {})
    _ = sys.modules["tensorflow_datasets"].core.DatasetBuilder  # It imports lazily.
    del os.environ["ORT_DISABLE_TELEMETRY"]

    before = process_state()
    for file in files:
        name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        try:
            importlib.import_module(name)
        except ModuleNotFoundError:
            assert name.startswith("indoor_app.export")
        after = process_state()
        for kind in before:
            if before[kind] != after[kind]:
                print(f"{name} changes {kind}")
        before = after


def test_importing_every_module_patches_nothing():
    result = subprocess.run([sys.executable, "-P", __file__], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


if __name__ == "__main__":
    print_what_importing_changes()
