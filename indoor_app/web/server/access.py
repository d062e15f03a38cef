"""Who may use the server: checks of Host, Origin and token on every request."""

import contextlib
import dataclasses
import hashlib
import ipaddress
import secrets
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indoor_app.web.server.refusals import refusal

TOKEN_PATH = "/token/"  # For apps that can be given nothing but the start of an address.
_COOKIE_LIFE_S = 30 * 24 * 3600
_SAFETY_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"strict-origin-when-cross-origin"),
]


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach an address or name."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@dataclasses.dataclass(frozen=True)
class Access:
    """The rules.

    Attributes:
        token: What every request must show. Without one, only loopback addresses are answered.
        names: The host names that the server goes by, beside `localhost` and its addresses.
    """

    token: str | None = None
    names: frozenset[str] = frozenset()

    def answers_to(self, host_header: str) -> bool:
        """Whether a Host is ours. Another site's name, pointed at this machine, is not."""
        with contextlib.suppress(ValueError):
            name = urlsplit(f"//{host_header}").hostname or ""
            if is_loopback(name) or name in self.names:
                return True
            ipaddress.ip_address(name)
            return self.token is not None
        return False

    def accepts(self, token: str | None) -> bool:
        """Whether this is the token."""
        given, wanted = (token or "").encode(errors="replace"), (self.token or "").encode()
        return secrets.compare_digest(given, wanted)


def _from_another_site(method: str, headers: Headers) -> bool:
    if (origin := headers.get("origin")) is not None:
        return origin.lower().partition("://")[2] != headers["host"].lower()
    is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link


class AccessGuard:
    """Middleware that applies `Access`, and turns a token in a page's address into a cookie."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        # Cookies ignore the port, so two servers on one machine need two names.
        self._cookie = "hytra-" + hashlib.sha256((access.token or "").encode()).hexdigest()[:6]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers in the app's place unless the request passes."""
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_SAFETY_HEADERS]
            await send(message)

        return await (self._instead(scope) or self._app)(scope, receive, send_safely)

    def _instead(self, scope: Scope) -> Response | None:
        request = HTTPConnection(scope)
        if not self._access.answers_to(request.headers.get("host", "")):
            return refusal(403, "This server does not go by that name. Add it with --name.")
        if _from_another_site(scope["method"], request.headers):
            return refusal(403, "Pages of other sites may not use this server.")
        in_path = None
        if scope["path"].startswith(TOKEN_PATH):
            in_path, _, rest = scope["path"].removeprefix(TOKEN_PATH).partition("/")
            scope["path"] = "/" + rest.lstrip("/")
        if self._access.token is None:
            return None
        if any(map(self._access.accepts, (request.query_params.get("token"), in_path))):
            is_page = scope["method"] == "GET" and "text/html" in request.headers.get("accept", "")
            return self._signed_in(request) if is_page else None
        bearer = request.headers.get("authorization", "").rpartition(" ")[2]
        if any(map(self._access.accepts, (bearer, request.cookies.get(self._cookie)))):
            return None
        advice = "Open the address that `serve` printed, or send `Authorization: Bearer TOKEN`."
        return refusal(
            401, f"This server needs its token. {advice}", {"WWW-Authenticate": "Bearer"}
        )

    def _signed_in(self, request: HTTPConnection) -> Response:
        """Takes the token out of the address bar, and so out of bookmarks and screenshots."""
        query = request.url.remove_query_params("token").query
        path = "/" + quote(request.scope["path"].lstrip("/"))
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        secure = request.url.scheme == "https"
        token = self._access.token or ""
        response.set_cookie(self._cookie, token, _COOKIE_LIFE_S, secure=secure, httponly=True)
        return response
