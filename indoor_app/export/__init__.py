"""Models as ONNX files that need neither JAX nor this package. docs/export.md is their manual."""

import os

# onnxruntime's builds send telemetry unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
