"""Puts the API, the phone's pages and the workbench behind one set of rules."""

import importlib
import importlib.metadata
import importlib.util
from pathlib import Path

from a2wsgi import WSGIMiddleware
from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from indoor_app.server.access import Access, AccessGuard
from indoor_app.server.limits import SizeGuard
from indoor_app.server.refusals import add_refusals
from indoor_app.server.services import Services


def _offered(package: str, name: str) -> object:
    if importlib.util.find_spec(package) is None:
        return None
    return getattr(importlib.import_module(package), name, None)


def create_app(services: Services, access: Access | None = None) -> FastAPI:
    """The ASGI app. By default it needs no token, and answers only to loopback addresses."""
    app = FastAPI(title="hytra-jax", docs_url=None, redoc_url=None)
    add_refusals(app)
    app.add_middleware(SizeGuard)
    app.add_middleware(AccessGuard, access=access or Access())

    @app.get("/api/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    if callable(router := _offered("indoor_app.phone", "router")):
        app.include_router(router(services))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    if callable(workbench := _offered("indoor_app.workbench", "create_workbench")):
        app.mount("/", WSGIMiddleware(workbench(services.data_dir, services.model_dir)))
    return app
