"""Models as ONNX files that need neither JAX nor this package. docs/export.md is their manual."""
