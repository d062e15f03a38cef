"""Limits on the size of requests."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from indoor_app.server.refusals import refusal

API_BYTES = 8 << 20
WORKBENCH_BYTES = 256 << 20


class SizeGuard:
    """Middleware that answers 413 before a body past the limit is read."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers in the app's place unless the request passes."""
        app = self._app
        if scope["type"] == "http":
            limit = API_BYTES if scope["path"].startswith("/api/") else WORKBENCH_BYTES
            if int(Headers(scope=scope).get("content-length", 0)) > limit:
                app = refusal(413, f"A request may hold {limit >> 20} MiB. Send it in pieces.")
        await app(scope, receive, send)
