"""Serves /phone and /guide, and gathers their endpoints."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from starlette.responses import FileResponse, HTMLResponse

from indoor_app.web.phone import guide_api, recordings_api
from indoor_app.web.server.services import Services
from indoor_app.web.topbar import with_topbar

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:",
}


def router(services: Services) -> APIRouter:
    """The two pages, their files, /api/recordings, /api/plans and /api/route."""
    pages, files = APIRouter(), {path.name: path for path in _STATIC.iterdir()}

    @pages.get("/phone/static/{name}", include_in_schema=False)
    async def file(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404, "There is no such file.")
        return FileResponse(files[name], headers=_HEADERS)

    @pages.get("/phone", include_in_schema=False)
    async def recorder() -> HTMLResponse:
        return HTMLResponse(with_topbar(_STATIC / "recorder.html", "/phone"), headers=_HEADERS)

    @pages.get("/guide", include_in_schema=False)
    async def guide() -> HTMLResponse:
        return HTMLResponse(with_topbar(_STATIC / "guide.html", "/guide"), headers=_HEADERS)

    pages.include_router(guide_api.router(services))
    pages.include_router(recordings_api.router(services.data_dir / "recordings"))
    return pages
