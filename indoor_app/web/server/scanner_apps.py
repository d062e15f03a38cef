"""`/data`, where FIND3's scanners and Sensor Logger post, and where each of their phones is."""

import dataclasses
import json
import time
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, PlainTextResponse

from indoor_app.tracking.start import Start
from indoor_app.tracking.wifi import in_dbm
from indoor_app.web.server import schemas
from indoor_app.web.server.find3_survey import Find3Surveys
from indoor_app.web.server.pieces import dbm_notes
from indoor_app.web.server.refusals import cannot_store, malformed
from indoor_app.web.server.sensor_logger import Joiner, Push, PushedReadings
from indoor_app.web.server.services import Services
from indoor_app.web.server.streams import Json
from indoor_core.addresses import radio_name
from indoor_core.errors import InputError
from indoor_core.notes import collect_notes, listed

MAX_DEVICES = 1000  # Past it, the one that has been silent longest is forgotten.

_Model = TypeVar("_Model", bound=BaseModel)
_Label = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
_Key = Annotated[_Label, StringConstraints(to_lower=True, min_length=1)]
_EXAMPLE = {"f": "home", "d": "phone", "l": "hall", "s": {"wifi": {"aa:bb:cc:00:00:01": -61}}}
_BODY = {"requestBody": {"content": {"application/json": {"example": _EXAMPLE, "schema": {}}}}}


class _Sensed(BaseModel):
    model_config = ConfigDict(extra="allow")
    wifi: schemas.Readings | None = None


class _Fingerprint(BaseModel):
    """FIND3's post. Its GPS and Bluetooth are neither used nor kept."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    family: _Key = Field(alias="f")
    device: _Key = Field(alias="d")
    time_ms: int = Field(0, alias="t", ge=0, lt=1 << 63)
    location: _Label | None = Field(None, alias="l")
    sensed: _Sensed = Field(alias="s")


@dataclasses.dataclass
class _Device:
    seen_s: float
    position: Json | None = None


def _checked(model: type[_Model], value: Any) -> _Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise malformed(error.errors()) from None


def _guesses(fix: Json) -> list[Json]:
    """FIND3's form of an answer."""
    place = fix.get("room", fix.get("floor"))
    return [] if place is None else [{"location": str(place), "probability": fix["confidence"]}]


class _Receiver:
    """Only the event loop calls it, so it needs no lock."""

    def __init__(self, services: Services) -> None:
        self._services, self._surveys = services, Find3Surveys(services.data_dir / "find3")
        self.devices: dict[tuple[str | None, str], _Device] = {}  # By family and name.
        self._sessions: dict[tuple[str, str], tuple[str, Joiner]] = {}  # Each has a stream.

    def _device(self, family: str | None, name: str) -> _Device:
        device = self.devices.pop((family, name), None) or _Device(0.0)
        self.devices[family, name], device.seen_s = device, time.time()
        if len(self.devices) > MAX_DEVICES:
            del self.devices[next(iter(self.devices))]
        return device

    async def fingerprint(self, post: _Fingerprint) -> Json:
        wifi = {radio_name(name): rss_dbm for name, rss_dbm in (post.sensed.wifi or {}).items()}
        notes = dbm_notes([wifi])
        if others := [name for name, heard in (post.sensed.model_extra or {}).items() if heard]:
            notes.append(f"Sensors that are not used: {listed(others)}.")
        if not post.location:
            (fix,) = await self._services.locate([wifi])
            self._device(post.family, post.device).position = fix
            message = "located" if fix["status"] == "ok" else "no known access point"
            return {"message": message, "guesses": _guesses(fix), "position": fix, "notes": notes}
        if not wifi:
            raise InputError("This scan heard no WiFi. Switch on WiFi and location on the phone.")
        time_ms = post.time_ms or round(1e3 * time.time())
        record = {"t": time_ms, "f": post.family, "d": post.device, "l": post.location}
        path = await run_in_threadpool(self._surveys.add, record | {"s": {"wifi": in_dbm(wifi)}})
        return {"message": f"added to find3/{path.name}", "notes": notes}

    async def push(self, push: Push, start: Start | None) -> Json:
        streams, run = self._services.streams, self._services.workers.run
        if not (batch := PushedReadings.of(push)).size:  # Such as the app's test of the address.
            return {"message": "no motion, pressure or WiFi readings"}
        device, session = self._device(None, push.device_id), (push.device_id, push.session_id)
        stream_id, joiner = self._sessions.get(session, ("", Joiner()))
        if (stream := streams.find(stream_id)) is None:
            start = start or (None if streams.venue else Start((0.0, 0.0)))
            stream, joiner = streams.open(start, first_seq=push.message_id or 0), Joiner()
            self._sessions = {key: one for key, one in self._sessions.items() if one[0] in streams}
            self._sessions[session] = stream.id, joiner

        def post() -> Json:
            with collect_notes() as notes:
                state = stream.post_packed(lambda: joiner.piece(batch), batch.size, push.message_id)
            return state | {"notes": [*notes, *state["notes"]]}

        state = await run(post)
        device.position = state["position"]
        return {"message": state["status"]} | state


def router(services: Services) -> APIRouter:
    """The endpoints, under the paths that those apps expect."""
    routes, receiver = APIRouter(tags=["Scanner apps"]), _Receiver(services)

    async def receive(request: Request) -> Json:
        try:
            body = json.loads(await request.body())  # Whatever type the app says that it has.
        except (RecursionError, ValueError):
            raise InputError("The body is not valid JSON.") from None
        if not (isinstance(body, dict) and "payload" in body):
            return await receiver.fingerprint(_checked(_Fingerprint, body))
        given = {k: v for k, v in request.query_params.items() if k in schemas.StartAt.model_fields}
        start = _checked(schemas.StartAt, given).start() if given else None
        return await receiver.push(_checked(Push, body), start)

    @routes.post("/data", summary="Post from FIND3 or Sensor Logger", openapi_extra=_BODY)
    async def data(request: Request) -> JSONResponse:
        """A FIND3 scan with a location `l` joins its family's survey; one without is located.

        A message of Sensor Logger is tracked. Its address may name a start: `?x=3&y=8&floor=F1`.
        """
        try:
            return JSONResponse({"success": True} | await receive(request))
        except InputError as error:
            refused = HTTPException(422, str(error))
        except OSError as error:
            refused = cannot_store(error.strerror)
        except HTTPException as error:
            refused = error
        answer = {"success": False, "message": refused.detail, "detail": refused.detail}
        return JSONResponse(answer, refused.status_code, refused.headers)

    @routes.get("/api/devices", summary="See where those phones are")
    async def devices() -> list[Json]:
        """Latest first. `family` is null for Sensor Logger, and `seen` is in Unix seconds."""
        return [
            {"family": family, "device": name, "seen": device.seen_s, "position": device.position}
            for (family, name), device in reversed(receiver.devices.items())
        ]

    @routes.get("/api/v1/location/{family}/{device}", summary="The same for one, as FIND3 gives it")
    async def location(family: str, device: str) -> Json:
        known = receiver.devices.get((family.strip().lower(), device.strip().lower()))
        if known is None or known.position is None:
            return {"success": False, "message": "this device has sent no scan to locate"}
        found = {"analysis": {"guesses": _guesses(known.position)}, "position": known.position}
        return {"success": True, "message": "got location"} | found

    @routes.get("/ping", include_in_schema=False)
    async def ping() -> PlainTextResponse:
        return PlainTextResponse("pong")

    return routes
