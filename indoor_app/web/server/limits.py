"""Limits on the size of a request, and on how much of them the server holds at once."""

import asyncio
import collections
import dataclasses

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indoor_app.web.server.refusals import refusal, too_busy

API_BYTES = 8 << 20
WORKBENCH_BYTES = 256 << 20
MAX_REQUESTS = 1000
STALL_S = 30.0  # A phone that walks out of range never closes its connection.


@dataclasses.dataclass
class _Allowance:
    """What one kind of request may take: each, and what is left for all."""

    each_bytes: int
    free_bytes: int
    free_requests: int = MAX_REQUESTS


class SizeGuard:
    """Middleware that lets only whole bodies within the limits through, whatever their headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._api = _Allowance(API_BYTES, 4 * API_BYTES)
        self._workbench = _Allowance(WORKBENCH_BYTES, 2 * WORKBENCH_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers 408, 413 or 429 in the app's place unless the request passes."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        allowance = self._api if scope["path"].startswith(("/api/", "/data")) else self._workbench
        messages, size, app = collections.deque[Message](), 0, self._app

        async def replay() -> Message:
            return messages.popleft() if messages else await receive()

        allowance.free_requests -= 1
        try:
            try:
                _check(allowance, int(Headers(scope=scope).get("content-length", 0)))
                while not messages or messages[-1].get("more_body"):
                    messages.append(await _next(receive))
                    added = len(messages[-1].get("body", b""))
                    size += added
                    allowance.free_bytes -= added
                    _check(allowance, size)
            except HTTPException as error:
                app = refusal(error.status_code, error.detail, error.headers)
            if not messages or messages[-1]["type"] != "http.disconnect":
                await app(scope, replay, send)
        finally:
            allowance.free_requests += 1
            allowance.free_bytes += size


async def _next(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(STALL_S):
            return await receive()
    except TimeoutError:
        raise HTTPException(408, "The request stalled.", {"Connection": "close"}) from None


def _check(allowance: _Allowance, size: int) -> None:
    if size > allowance.each_bytes:
        raise HTTPException(413, f"A request may hold {allowance.each_bytes >> 20} MiB. Send less.")
    if allowance.free_requests < 0 or (size and allowance.free_bytes < 0):
        raise too_busy("Too many requests are under way.")
