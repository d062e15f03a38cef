import io
import json
import math

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from scipy.sparse import csgraph
from shapely import LineString, Point, box

from fusion.routing.graph import Storey, lined_up
from fusion.routing.router import Router
from fusion.routing.visibility import CLEARANCE_M
from indoor_app.building import building_of_plans
from indoor_core import InputError
from indoor_core.plans.areas import Area
from indoor_core.plans.readers import find_plans, read_plan
from indoor_core.plans.zones import Grid, Kind, Zone

HALL = box(0, 0, 40, 20), {"type": "corridor"}
STAIRS = box(0, 9, 2, 11), {"Type": "Staircase"}
LIFT = box(38, 9, 40, 11), {"type": "elevator"}


def write(path, *shapes):
    features = [
        {"type": "Feature", "properties": said, "geometry": shapely.geometry.mapping(shape)}
        for shape, said in shapes
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def router_of(folder, **floors):
    for name, shapes in floors.items():
        write(folder / f"{name}.geojson", *shapes)
    return Router(building_of_plans([folder]).storeys)


def brute_force_m(free, points):
    """Distances between points, over every pair of a polygon's vertices that see each other."""
    nodes = np.r_[points, shapely.get_coordinates(free)]
    lines = shapely.linestrings(np.stack(np.broadcast_arrays(nodes[:, None], nodes), axis=2))
    roomy = free.buffer(1e-6)
    shapely.prepare(roomy)
    weights = np.where(shapely.covers(roomy, lines), shapely.length(lines), np.inf)
    return csgraph.floyd_warshall(weights)[: len(points), : len(points)]


def points_in(shape, count, rng):
    points = rng.uniform(shape.bounds[:2], shape.bounds[2:], (50 * count, 2))
    return points[shapely.contains_xy(shape, points)][:count]


@pytest.mark.parametrize("seed", range(5))
def test_lengths_match_brute_force_and_no_wall_is_touched(seed):
    rng, origin_m = np.random.default_rng(seed), np.array([566_000, 5_932_000]) * (seed % 2)
    hall, starts = (
        box(*origin_m, *np.add(origin_m, (40, 20))),
        origin_m + rng.uniform(0, (40, 20), (12, 2)),
    )
    lines = shapely.linestrings(np.stack([starts, starts + rng.normal(0, 7, (12, 2))], axis=1))
    walls = shapely.buffer(lines, rng.uniform(0.01, 0.6, 12), cap_style="flat")
    areas = [Area(hall, Kind.CORRIDOR), *(Area(wall, Kind.WALL) for wall in walls)]
    router, free = Router([Storey(None, areas)]), hall - shapely.union_all(walls)
    tight, wide = (free.buffer(-m * CLEARANCE_M, join_style="mitre") for m in (0.7, 1.3))
    points = points_in(wide, 7, rng)
    least_m, most_m = brute_force_m(tight, points), brute_force_m(wide, points)
    for first, second in zip(*np.triu_indices(len(points), 1), strict=True):
        ends = [f"{x},{y}" for x, y in points[[first, second]]]
        if np.isinf(least_m[first, second]):
            with pytest.raises(InputError, match="no way"):
                router.route(*ends)
        elif np.isfinite(most_m[first, second]):
            route = router.route(*ends)
            assert least_m[first, second] - 1e-6 <= route.length_m <= most_m[first, second] + 1e-6
            line = LineString(route.xy_m)
            assert hall.contains(line) and shapely.distance(line, walls).min() > 0.14
            assert line.length == pytest.approx(route.length_m)
            np.testing.assert_allclose(route.xy_m[[0, -1]], points[[first, second]])


def test_stairs_when_near_and_the_lift_when_step_free(tmp_path):
    router = router_of(
        tmp_path, F1=[HALL, STAIRS, LIFT], F2=[HALL, STAIRS], F3=[HALL, STAIRS, LIFT]
    )
    route = router.route("11,10,F1", "6,10,f3")
    assert route.length_m == pytest.approx(10 + 2 * 8 + 5)  # A storey of 4 m is 8 m of stairs.
    assert route.directions() == [
        "Walk 10 m to the stairs",
        "Take the stairs to floor F3",
        "Walk 5 m to your destination",
    ]
    route = router.route("11,10,F1", "6,10,F3", step_free=True)
    assert route.by == ("walk", "walk", "lift", "walk") and route.floor == ("F1", "F1", "F3", "F3")
    assert route.length_m == pytest.approx(28 + 33)
    with pytest.raises(InputError, match=r"no step-free way.*lifts or ramps"):
        router.route("11,10,F1", "6,10,F2", step_free=True)


def test_step_free_goes_round_steps_on_one_floor(tmp_path):
    steps = box(19, 0, 21, 15), {"type": "steps"}
    router = router_of(tmp_path, F1=[HALL, steps])
    assert router.route("10,5", "30,5").length_m == pytest.approx(20)
    around_m = 2 * math.hypot(8.8, 10.2) + 2.4
    assert router.route("10,5", "30,5", step_free=True).length_m == pytest.approx(around_m, abs=0.1)


def test_a_stall_in_a_corridor_is_walked_round(tmp_path):
    router = router_of(tmp_path, F1=[HALL, (box(15, 0, 25, 15), {"name": "Stall"})])
    assert router.route("10,5", "30,5").length_m > 2 * math.hypot(5, 10) + 10
    np.testing.assert_allclose(router.route("10,5", "18,5").xy_m[-1], [14.8, 5], atol=0.02)


def test_a_closed_floor_is_crossed_by_way_of_another(tmp_path):
    wall, far = (box(19, 0, 20, 20), {"type": "wall"}), (LIFT[0], STAIRS[1])
    router = router_of(tmp_path, F1=[HALL, STAIRS, far, wall], F2=[HALL, STAIRS, far])
    assert router.route("11,10,F1", "29,10,F1").length_m == pytest.approx(10 + 8 + 38 + 8 + 10)


def test_rooms_are_entered_by_their_doors(tmp_path):
    rooms = [(box(x, 20, x + 10, 30), {"type": "room", "name": f"R {x}"}) for x in (0, 10, 20)]
    doors = [(box(x, 19.99, x + 1, 20.01), {"type": "door"}) for x in (1, 18)]
    router = router_of(tmp_path, F1=[HALL, *rooms, *doors])
    route = router.route(" r  0", "R 10")
    np.testing.assert_allclose(route.xy_m[[0, -1]], [[5, 25], [15, 25]])
    crossings = LineString(route.xy_m) & LineString([(0, 20), (40, 20)])
    assert sorted(int(point.x) for point in crossings.geoms) == [1, 18]
    with pytest.raises(InputError, match="has the doors"):
        router.route("R 0", "R 20")


def test_stairs_cut_out_of_a_room_open_into_it(tmp_path):
    flight, door = box(3, 20, 6, 24), (box(8, 19.9, 9, 20.1), {"type": "door"})
    floor = HALL, (box(0, 20, 10, 30) - flight, {"type": "room"}), (flight, STAIRS[1]), door
    wall = box(0, 19.95, 10, 20.05), {"type": "wall"}
    route = router_of(tmp_path, F1=[*floor, wall]).route("4,15", "4,22")
    assert 11 < route.length_m < 12.5


def test_a_shop_is_reached_at_its_front_and_the_nearest_of_a_name_counts(tmp_path):
    shops = [
        (box(0, 0, 10, 20), {"name": "WC"}),
        (box(30, 0, 40, 20), {"name": "WC"}),
        (box(14, 0, 16, 12), {"name": "Lift Fitness"}),
        (box(18, 18, 20, 20), {"name": "Lift 2"}),
    ]
    outline = box(0, 0, 40, 20), {}
    router = router_of(tmp_path, F1=[outline, *shops], F2=[outline, *shops[2:]])
    np.testing.assert_allclose(router.route("25,5,F1", "WC").xy_m[-1], [29.8, 10], atol=0.02)
    np.testing.assert_allclose(router.route("25,5,F1", "38,3,F1").xy_m[-1], [29.8, 3], atol=0.02)
    route = router.route("Lift Fitness@F1", "Lift Fitness@F2")
    assert route.xy_m[route.by.index("lift"), 1] > 17


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("Libary", "Did you mean Library"),
        ("Library@F9", "no floor 'F9'. The floors are F1, F2"),
        ("5,5", "x,y,floor"),
        ("90,5,F1", "not at or beside"),
        ("nan,1e999,F1", "No place is called"),
        ("", "No place is called"),
        ("5,5,F2", "No stairs or lifts"),
    ],
)
def test_bad_places_are_explained(tmp_path, place, message):
    library = box(0, 20, 5, 25), {"type": "room", "name": "Library"}
    with pytest.raises(InputError, match=message):
        router_of(tmp_path, F1=[HALL, library], F2=[HALL]).route("9,9,F1", place)


def test_walls_and_doors_may_be_lines_and_points(tmp_path):
    walls = [
        (line, {"Layer": "A-WALL"}) for line in (HALL[0].boundary, LineString([(20, 0), (20, 20)]))
    ]
    path = write(tmp_path / "F1.geojson", *walls, (Point(20, 15), {"type": "door"}))
    route = Router(building_of_plans([tmp_path]).storeys).route("10,5", "30,5")
    assert route.length_m == pytest.approx(2 * math.hypot(10, 10), abs=0.5)
    zones = read_plan(path).zones(Grid(np.array([-0.125, -0.125]), 0.25, (200, 100)))
    assert [*zones[[40, 80, 80, 180], [20, 20, 60, 20]]] == [Zone.OPEN, Zone.WALL, Zone.OPEN, 0]
    assert list(find_plans(tmp_path)) == [path]
    write(path, (HALL[0].boundary, {}))
    with pytest.raises(InputError, match=r"F1\.geojson has no polygons.*\"type\": \"wall\""):
        building_of_plans([tmp_path])


def test_a_picture_with_a_thin_slanted_wall(tmp_path):
    grey = np.full((200, 400), 255, np.uint8)
    grey[np.arange(50, 200), np.arange(100, 250)] = 0
    Image.fromarray(grey).save(tmp_path / "1.png")
    (tmp_path / "1.points.csv").write_text("pixel_x,pixel_y,x,y\n0,200,0,0\n400,200,40,0\n")
    route = Router(building_of_plans([tmp_path]).storeys).route("15,2", "25,8")
    assert not LineString(route.xy_m).intersects(LineString([(10, 15), (25, 0)]))
    assert route.length_m == pytest.approx(math.hypot(5, 13) + math.hypot(15, 7), abs=0.8)


def test_a_floor_in_its_own_frame_is_lined_up_by_its_lifts():
    def floor(east_m, shift_m):
        places = [(0, 0), (30, 5), (12, 40), (50, 44)]
        lifts = [
            Area(Point(x + east_m, y).buffer(1), Kind.STAIRS, connector="lift") for x, y in places
        ]
        return Storey("", lifts, shift_m=shift_m)

    assert lined_up([floor(0, (0, 0)), floor(70, (1, 1))])[1].shift_m == pytest.approx((-70, 0))
    assert lined_up([floor(0, (0, 0)), floor(70, (0, 0))])[1].shift_m == (0, 0)


def test_the_command_writes_a_track(hytra, tmp_path):
    files = [write(tmp_path / f"plan_{name}.geojson", HALL, STAIRS) for name in ("1OG", "EG")]
    flags = "--from=11,10,EG", "--to=6,10,1OG"
    table = pd.read_csv(io.StringIO(text := hytra("route", f"--plans={tmp_path}", *flags)))
    assert list(table) == ["time", "x", "y", "floor", "distance", "by"]
    assert table["distance"].tolist() == [0, 10, 18, 23] and table["by"][2] == "stairs"
    assert hytra("route", "--plans", *files, *flags) == text
    with pytest.raises(InputError, match="step-free"):
        hytra("route", f"--plans={tmp_path}", *flags, "--step_free")


def test_the_command_takes_a_venues_walls(hytra, venue):
    text = hytra("route", f"--model={venue}", "--from=1,29,2", "--to=10,29,2")
    by_doors_m = math.hypot(4.25, 5) + 7.5 + math.hypot(2.75, 5)  # It is 9 m through the wall.
    assert by_doors_m < pd.read_csv(io.StringIO(text))["distance"].iloc[-1] < by_doors_m + 1


def test_a_venue_keeps_its_rooms_and_stairs(hytra, venue):
    flags = "--from=N101", "--to=N308"
    sources = f"--model={venue}", f"--plans={venue.parent / 'survey'}"
    stored, read = (pd.read_csv(io.StringIO(hytra("route", one, *flags))) for one in sources)
    pd.testing.assert_frame_equal(
        stored[["x", "y", "floor", "by"]], read[["x", "y", "floor", "by"]]
    )


def test_real_routes_keep_off_the_walls_and_beat_the_drawn_graph(real_data):
    folder = real_data / "l5in_ipin21/MapMaterial"
    (storey,) = building_of_plans([folder / "Plan4OG.geojson"]).storeys
    walls, doors = (
        shapely.union_all([area.shape for area in storey.areas if area.kind == kind])
        for kind in (Kind.WALL, Kind.DOOR)
    )
    walls -= doors.buffer(0.15, join_style="mitre")
    drawn = shapely.get_parts(shapely.from_geojson((folder / "Route4OG.geojson").read_text()))
    router = Router([storey])
    for line in sorted(drawn, key=shapely.length)[-20:]:
        route = router.route(*(f"{x},{y}" for x, y in shapely.get_coordinates(line)[[0, -1]]))
        assert not LineString(route.xy_m).intersects(walls)
        assert route.length_m < line.length + 0.5


def test_the_malls_floors_are_all_joined(real_data):
    router = Router(building_of_plans([real_data / "ilc_site2/train"]).storeys)
    route = router.route("popmart@B1", "nvweishengjian@F8", step_free=True)
    assert set(route.by) == {"walk", "lift"} and route.length_m < 200
