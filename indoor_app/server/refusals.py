"""How the server says no: a status, and JSON whose `detail` names the cause and the remedy."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.responses import JSONResponse

from indoor_core.errors import InputError


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """The response that `fastapi.HTTPException` also makes."""
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


def add_refusals(app: FastAPI) -> None:
    """Makes InputError and a malformed request answer 422."""

    @app.exception_handler(InputError)
    async def bad_input(request: Request, error: InputError) -> JSONResponse:
        return refusal(422, str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200] or "body"
        return refusal(413 if first["type"] == "too_long" else 422, f"{place}: {first['msg']}.")
