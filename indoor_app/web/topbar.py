"""The bar of links that every page of `serve` has."""

from pathlib import Path

BRAND = "hytra-jax"
LINKS = {"Workbench": "/", "Recorder": "/phone", "Directions": "/guide", "API": "/docs"}


def with_topbar(page: Path, address: str) -> str:
    """The page's HTML, with the bar in place of `<!-- topbar -->` and `address` marked in it."""
    marks = {address: ' aria-current="page"'}
    links = "".join(f'<a href="{to}"{marks.get(to, "")}>{name}</a>' for name, to in LINKS.items())
    bar = f'<header class="topbar"><a class="brand" href="/">{BRAND}</a><nav>{links}</nav></header>'
    return page.read_text(encoding="utf-8").replace("<!-- topbar -->", bar)
