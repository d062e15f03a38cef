"""How the server says no: a status, and JSON whose `detail` names the cause and the remedy."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from starlette.responses import JSONResponse

from indoor_core.errors import InputError


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """The response that `fastapi.HTTPException` also makes."""
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


def too_busy(cause: str) -> HTTPException:
    """A 429."""
    return HTTPException(429, f"{cause} Try again in a moment.", {"Retry-After": "1"})


def cannot_store(cause: object) -> HTTPException:
    """A 507: the request was sound, so its sender should keep it and try again."""
    return HTTPException(507, f"The server cannot use its disk: {cause}.")


def malformed(errors: Sequence[Any]) -> HTTPException:
    """The first of Pydantic's complaints, without the input that it would echo."""
    first = errors[0]
    place = ".".join(map(str, first["loc"])).removeprefix("body.")[:200] or "body"
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    if first["type"] == "json_invalid":
        place, message = "body", "not valid JSON"
    elif isinstance(first.get("input"), bytes):
        message = "send JSON, with the header `Content-Type: application/json`"
    too_many = first["type"] == "too_long" and first["ctx"]["field_type"] != "Tuple"
    return HTTPException(413 if too_many else 422, f"{place}: {message}.")


def add_refusals(app: FastAPI) -> None:
    """Makes InputError and a malformed request answer 422, and a full disk 507."""

    @app.exception_handler(OSError)
    async def bad_disk(request: Request, error: OSError) -> JSONResponse:
        found = cannot_store(error.strerror or error)
        return refusal(found.status_code, found.detail)

    @app.exception_handler(InputError)
    async def bad_input(request: Request, error: InputError) -> JSONResponse:
        return refusal(422, str(error))

    @app.exception_handler(RequestValidationError)
    async def bad_request(request: Request, error: RequestValidationError) -> JSONResponse:
        found = malformed(error.errors())
        return refusal(found.status_code, found.detail)
