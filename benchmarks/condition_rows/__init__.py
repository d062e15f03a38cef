"""The rows of benchmarks/conditions.py: one module a group, each with `rows(quick, workdir)`."""
