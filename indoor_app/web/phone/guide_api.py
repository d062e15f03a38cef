"""The endpoints for plans, routes and test routes."""

import functools
import json
import tempfile
import threading
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import shapely
from fastapi import APIRouter, Body, HTTPException, Query
from starlette.responses import Response

from fusion.routing.graph import Storey
from fusion.routing.router import Router
from indoor_app.building import Building, building_of_model, building_of_plans
from indoor_app.web.server.services import Services
from indoor_core.errors import InputError
from indoor_core.geometry import projection
from indoor_core.io.recordings.waypoints import read_waypoints
from indoor_core.io.tables import TABLE_SUFFIXES, plain_name
from indoor_core.notes import collect_notes
from indoor_core.plans.readers import find_plans

MAX_WAYPOINTS = 2000
_PLACE = {
    "max_length": 300,
    "description": "`x,y,floor` in metres or degrees, `name` or `name@floor`.",
}


class _LoadedPlans(NamedTuple):
    building: Building
    router: Router
    drawing: str  # The JSON that the pages draw from.


class _PlanFolder:
    """The plans in the data folder, read again when they change; or else the model's."""

    def __init__(self, services: Services) -> None:
        self._folder = services.data_dir / "plans"
        self._venue = services.model_dir if services.tracker else None
        self._load, self._lock = functools.lru_cache(1)(self._read), threading.Lock()

    def current(self) -> _LoadedPlans:
        files = ((path, path.stat()) for path in sorted(self._folder.rglob("*")) if path.is_file())
        with self._lock:
            return self._load(tuple((path, s.st_mtime_ns, s.st_size) for path, s in files))

    def _read(self, _state: object) -> _LoadedPlans:
        building = Building([])
        if find_plans(self._folder):
            building = building_of_plans([self._folder])
        elif self._venue:
            building = building_of_model(self._venue)
        drawing = json.dumps({"floors": [*map(_drawing, building.storeys)]}, separators=(",", ":"))
        return _LoadedPlans(building, Router(building.storeys), drawing)


def _drawing(storey: Storey) -> dict[str, Any]:
    areas = [
        {
            "kind": area.kind.name.lower(),
            "name": area.name,
            "way": area.connector,
            "middle": _listed(shapely.maximum_inscribed_circle(area.shape, 0.5))[0],
            "rings": list(map(_listed, shapely.get_rings(shapely.get_parts(area.shape)))),
        }
        for area in sorted(storey.areas, key=lambda area: (-area.kind, -area.shape.area))
        if area.shape.area
    ]
    return {"floor": storey.label, "shift": storey.shift_m, "areas": areas}


def _listed(shape: shapely.Geometry) -> list[list[float]]:
    return shapely.get_coordinates(shape).round(2).tolist()


def _test_route(path: Path, name: str, crs: str | None) -> dict[str, Any]:
    try:
        marks = read_waypoints(path)
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from None
    if len(marks) > MAX_WAYPOINTS:
        raise InputError(f"{name} has {len(marks):,} waypoints; the limit is {MAX_WAYPOINTS:,}.")
    xy_m = projection.reproject(marks.xy_m, marks.crs, crs) if marks.crs and crs else marks.xy_m
    floors = [None] * len(marks) if marks.floor is None else marks.floor
    points = [
        {"x": x, "y": y, "floor": floor if isinstance(floor, str) else None}
        for (x, y), floor in zip(xy_m.tolist(), floors, strict=True)
    ]
    return {"points": points}


def router(services: Services) -> APIRouter:
    """/api/plans, /api/route and /api/test_routes."""
    api, plans = APIRouter(prefix="/api", tags=["Routes"]), _PlanFolder(services)

    def test_route_files() -> dict[str, Path]:
        files = sorted((services.data_dir / "routes").glob("[!.]*.*"))
        return {f.name: f for f in files if plain_name(f).suffix.lower() in TABLE_SUFFIXES}

    @api.get("/plans")
    def floor_plans() -> Response:
        """Each floor's polygons, from the bottom up, in the floor's own metres."""
        return Response(plans.current().drawing, media_type="application/json")

    @api.get("/route")
    def route(
        start: Annotated[str, Query(alias="from", **_PLACE)],
        end: Annotated[str, Query(alias="to", **_PLACE)],
        step_free: bool = False,
    ) -> dict[str, Any]:
        """The shortest walk between two places: its length, directions and corners."""
        building, finder, _ = plans.current()
        if not building.storeys:
            raise InputError("There are no floor plans. Put them in plans/ in the data folder.")
        with collect_notes() as notes:
            found = finder.route(building.in_metres(start), building.in_metres(end), step_free)
        numbers = np.c_[found.xy_m, found.distance_m].round(3).tolist()
        points = [
            {"x": x, "y": y, "floor": floor, "distance": distance, "by": by}
            for (x, y, distance), floor, by in zip(numbers, found.floor, found.by, strict=True)
        ]
        length_m, directions = numbers[-1][2], found.directions()
        return {"length": length_m, "directions": directions, "points": points, "notes": notes}

    @api.get("/test_routes")
    def test_routes() -> list[str]:
        """The waypoint tables in routes/ in the data folder."""
        return list(test_route_files())

    @api.get("/test_routes/{name}")
    def test_route(name: str) -> dict[str, Any]:
        """The waypoints of one of those tables."""
        if (path := test_route_files().get(name)) is None:
            raise HTTPException(404, "There is no such test route.")
        return _test_route(path, name, plans.current().building.crs)

    @api.post("/test_routes")
    def read_test_route(table: Annotated[bytes, Body(media_type="text/csv")]) -> dict[str, Any]:
        """The waypoints of a table with `x, y [, floor]`. Nothing is stored."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "route.csv")).write_bytes(table)
            return _test_route(path, "The file", plans.current().building.crs)

    return api
