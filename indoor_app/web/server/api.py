"""The endpoints that locate scans and track streams."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.responses import JSONResponse

from indoor_app.web.server import schemas
from indoor_app.web.server.services import Services

REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal, "description": description}
    for status, description in {
        413: "Past a limit on size",
        422: "Malformed, or in the wrong unit",
        429: "Too busy; try again after `Retry-After` seconds",
    }.items()
}


def router(services: Services) -> APIRouter:
    """Answers are plain JSON already, so the response models only document them."""
    routes, streams, run = APIRouter(prefix="/api"), services.streams, services.workers.run
    of_streams: dict[str, Any] = {
        "tags": ["Track"],
        "response_model": schemas.StreamState,
        "responses": REFUSALS,
    }

    @routes.post(
        "/locate",
        tags=["Locate"],
        summary="Locate one scan, or many",
        response_model=schemas.Located | schemas.LocatedMany,
        responses=REFUSALS,
    )
    async def locate(request: schemas.LocateRequest) -> JSONResponse:
        """`scan` is answered with one fix, and `scans` with a list of `fixes`."""
        if request.scan is not None:
            return JSONResponse((await services.locate([request.scan]))[0])
        return JSONResponse({"fixes": await services.locate(request.scans or [])})

    @routes.post("/streams", summary="Open a stream", status_code=201, **of_streams)
    async def open_stream(request: schemas.OpenRequest | None = None) -> JSONResponse:
        """One for each walk. It expires after five minutes without a request."""
        start = request.start.start() if request and request.start else None
        return JSONResponse(await run(lambda: streams.open(start).look()), 201)

    @routes.post("/streams/{stream_id}", summary="Post samples", **of_streams)
    async def post_samples(stream_id: str, samples: schemas.Samples) -> JSONResponse:
        """About once a second. Repeating a post is harmless."""
        stream = streams[stream_id]
        return JSONResponse(await run(lambda: stream.post(samples.piece(), samples.seq)))

    @routes.get("/streams/{stream_id}", summary="Get the position", **of_streams)
    async def look(
        stream_id: str,
        since: Annotated[float | None, Query(description="Also the rows after this time.")] = None,
    ) -> JSONResponse:
        """A stream keeps the rows of its last two minutes."""
        return JSONResponse(await run(streams[stream_id].look, since))

    @routes.delete("/streams/{stream_id}", summary="End a stream", **of_streams)
    async def close(stream_id: str) -> JSONResponse:
        """The answer holds the last rows."""
        return JSONResponse(await run(streams.close, stream_id))

    @routes.get("/health", tags=["Server"], summary="See what the server can do")
    async def health() -> dict[str, Any]:
        """`warm` is false in the first seconds, while answers may wait for compilation."""
        return {
            "status": "ok",
            "warm": services.warm.is_set(),
            "locator": services.locator is not None,
            "venue": services.tracker is not None,
            "floors": services.tracker.layout.floors if services.tracker else [],
            "streams": len(streams),
        }

    return routes
