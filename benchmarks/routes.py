"""Routes between random points of two real buildings: times, walls crossed, and lengths.

Run: python benchmarks/routes.py

Lengths are set against two peers on one floor: SciPy's Dijkstra on the 0.25 m squares that the
tracker uses, and the route graph that comes with the IPIN 2021 plans.
"""

import contextlib
import time

import numpy as np
import shapely
from scipy.sparse import coo_array, csgraph

from fusion.routing.graph import Storey
from fusion.routing.router import Router
from fusion.routing.visibility import walkable
from indoor_app.building import building_of_plans
from indoor_core.errors import InputError
from indoor_core.files import find_public_data
from indoor_core.plans.readers import read_plan
from indoor_core.plans.zones import Grid, Kind, Plan, Zone

ROUTES = 300
rng = np.random.default_rng(0)


def place(storey: Storey, xy_m: np.ndarray) -> str:
    """A point as `route` takes it."""
    return f"{xy_m[0]},{xy_m[1]},{storey.label}"


def random_points(storey: Storey) -> np.ndarray:
    """Points in the floor's largest walkable part."""
    free = max(walkable(storey.areas), key=shapely.area)
    points = rng.uniform(free.bounds[:2], free.bounds[2:], (5000, 2))
    return points[shapely.contains_xy(free, points)]


def barriers(storey: Storey) -> shapely.Geometry:
    """The walls less their doors; in a plan without walls, the shops."""
    walls, doors, shops = (
        shapely.union_all([area.shape for area in storey.areas if area.kind == kind])
        for kind in (Kind.WALL, Kind.DOOR, Kind.UNTYPED)
    )
    return shops if walls.is_empty else walls - doors.buffer(0.1, join_style="mitre")


def across_floors(storeys: list[Storey]) -> None:
    """Prints the times, and how many routes touch a wall."""
    points, walls = list(map(random_points, storeys)), {s.label: barriers(s) for s in storeys}
    router, took_s, crossed = Router(storeys), [], 0
    for floors in rng.integers(len(storeys), size=(ROUTES, 2)):
        ends = [place(storeys[n], rng.choice(points[n])) for n in floors]
        started_s = time.perf_counter()
        route = router.route(*ends)
        took_s.append(time.perf_counter() - started_s)
        crossed += any(
            shapely.LineString(route.xy_m[n - 1 : n + 1]).intersects(walls[route.floor[n]])
            for n in range(1, len(route.by))
            if route.by[n] == "walk"
        )
    median_ms, most_ms = 1000 * np.percentile(took_s[1:], [50, 99])
    print(f"  first route {took_s[0]:.2f} s, then median {median_ms:.1f} ms, p99 {most_ms:.1f} ms")
    print(f"  {crossed} of {ROUTES} touch a wall")


def against_squares(storey: Storey, plan: Plan) -> None:
    """Prints lengths and times beside those on squares with eight neighbours."""
    grid = Grid(plan.bounds_m[0] - 1, 0.25, tuple((4 * np.ptp(plan.bounds_m, 0) + 9).astype(int)))
    free = np.isin(plan.zones(grid), [Zone.OPEN, Zone.ROOM])
    number, edges = np.cumsum(free).reshape(free.shape) - 1, []
    for step in ((1, 0), (0, 1), (1, 1), (1, -1)):
        moves = [step, (step[0], 0), (0, step[1])]
        both = free & np.all([np.roll(free, move, (0, 1)) for move in moves], axis=0)
        length_m = np.full(both.sum(), grid.cell_m * np.hypot(*step))
        edges.append([length_m, number[both], np.roll(number, step, (0, 1))[both]])
    length_m, *ends = np.hstack(edges)
    graph = coo_array((length_m, np.int32(ends)), (free.sum(),) * 2).tocsr()
    router, points, rows = Router([storey]), random_points(storey), []
    for pair in rng.choice(points, (31, 2)):
        start, end = number[tuple(((pair - grid.corner_m) / grid.cell_m).astype(int).T)]
        times_s = [time.perf_counter()]
        ours_m = router.route(*(place(storey, xy_m) for xy_m in pair)).length_m
        times_s.append(time.perf_counter())
        theirs_m = csgraph.dijkstra(graph, False, start)[end]
        rows.append([ours_m / theirs_m, *1000 * np.diff([*times_s, time.perf_counter()])])
    ratio, ours_ms, theirs_ms = np.median(rows[1:], axis=0)
    print(
        f"  {storey.label}: {ratio:.2f} of the grid's length, {ours_ms:.1f} vs {theirs_ms:.0f} ms"
    )


def against_graph(router: Router, storey: Storey, geojson: str) -> None:
    """Prints the length as a share of that along a drawn route graph."""
    lines = shapely.get_parts(shapely.union_all(shapely.from_geojson(geojson), grid_size=0.25))
    ends = np.array([shapely.get_coordinates(line)[[0, -1]] for line in lines])
    nodes, pairs = np.unique(ends.reshape(-1, 2), axis=0, return_inverse=True)
    graph = np.full((len(nodes),) * 2, np.inf)
    np.minimum.at(graph, tuple(pairs.reshape(-1, 2).T), shapely.length(lines))
    drawn_m, ratios = csgraph.dijkstra(graph, False), []
    for pair in rng.choice(np.argwhere(np.isfinite(drawn_m) & (drawn_m > 10)), ROUTES):
        with contextlib.suppress(InputError):
            route = router.route(*(place(storey, nodes[n]) for n in pair))
            ratios.append(route.length_m / drawn_m[*pair])
    print(
        f"  {storey.label}: {np.median(ratios):.2f} of the drawn graph's length;"
        f" {np.sum(np.greater(ratios, 1.02))} longer, {ROUTES - len(ratios)} not found"
    )


def main() -> None:
    """Runs both buildings."""
    ipin, mall = find_public_data("l5in_ipin21/MapMaterial"), find_public_data("ilc_site2/train")
    if not (ipin and mall):
        raise SystemExit("Put l5in_ipin21 and ilc_site2 in $HYTRA_DATA; see docs/data.md.")
    for folder, one in ((ipin, "Plan4OG.geojson"), (mall, "F2/geojson_map.json")):
        print(folder.parent.name)
        storeys = building_of_plans([folder]).storeys
        across_floors(storeys)
        against_squares(storeys[2], read_plan(folder / one))
        for storey in storeys if folder == ipin else ():
            drawn = (folder / f"Route{storey.label}.geojson").read_text()
            against_graph(Router(storeys), storey, drawn)


if __name__ == "__main__":
    main()
