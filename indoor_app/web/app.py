"""Puts the API, the phone's pages and the workbench behind one set of rules."""

import importlib.metadata
from pathlib import Path

from a2wsgi import WSGIMiddleware
from fastapi import FastAPI, HTTPException
from starlette.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

from indoor_app.web import phone, workbench
from indoor_app.web.server import api, scanner_apps
from indoor_app.web.server.access import Access, AccessGuard
from indoor_app.web.server.limits import SizeGuard
from indoor_app.web.server.refusals import add_refusals
from indoor_app.web.server.services import Services
from indoor_app.web.topbar import with_topbar

_STATIC = Path(__file__).with_name("static")
_ABOUT = (
    "Indoor positioning from WiFi, IMU and 5G. Times are in seconds and positions in metres, in the"
    " frame and with the floor labels of the model's survey."
)


def create_app(services: Services, access: Access | None = None) -> FastAPI:
    """The ASGI app. By default it needs no token, and answers only to loopback addresses."""
    version = importlib.metadata.version("hytra-jax")
    app = FastAPI(
        title="hytra-jax API", version=version, description=_ABOUT, docs_url=None, redoc_url=None
    )
    add_refusals(app)
    app.add_middleware(SizeGuard)
    app.add_middleware(AccessGuard, access=access or Access())
    app.include_router(api.router(services))
    app.include_router(scanner_apps.router(services))
    app.include_router(phone.router(services))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(with_topbar(_STATIC / "docs.html", "/docs"))

    @app.api_route(
        "/api/{rest:path}", methods=["GET", "POST", "PUT", "DELETE"], include_in_schema=False
    )
    async def no_endpoint(rest: str) -> None:  # Or the workbench would answer with its page.
        raise HTTPException(404, "There is no such endpoint and method. /docs lists them.")

    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount("/static", StaticFiles(directory=_STATIC))
    pages = workbench.create_workbench(services.data_dir, services.model_dir)
    app.mount("/", WSGIMiddleware(pages))  # type: ignore[arg-type]
    return app
