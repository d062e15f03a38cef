"""Tells the API reference that a lazy package's public names are those in its __init__.pyi."""

import ast
from typing import Any

import griffe


class StubExports(griffe.Extension):
    """lazy_loader builds `__all__` at run time, where static analysis cannot see it."""

    def on_module(self, *, mod: griffe.Module, **_: Any) -> None:
        if mod.is_init_module and (stub := mod.filepath.with_suffix(".pyi")).exists():
            imports = ast.parse(stub.read_text()).body
            mod.exports = [alias.name for node in imports for alias in node.names]
