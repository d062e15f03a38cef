import json

import numpy as np
import pytest
import shapely
from PIL import Image

from indoor_core import InputError
from indoor_core.plans.readers import find_plans, read_plan
from indoor_core.plans.zones import Grid, Zone, floor_shifts_m

GRID = Grid(np.array([-5.0, -5.0]), 0.25, (200, 200))


def write(path, *shapes):
    features = [
        {"type": "Feature", "properties": properties, "geometry": shapely.geometry.mapping(shape)}
        for shape, properties in shapes
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def zones_at(path, *points_m):
    zones = read_plan(path).zones(GRID)
    return [zones[tuple(((xy_m - GRID.corner_m) / GRID.cell_m).astype(int))] for xy_m in points_m]


def test_an_outline_less_its_shops_is_open(tmp_path):
    ring = shapely.box(10, 10, 20, 20).difference(shapely.box(13, 13, 17, 17))
    path = write(tmp_path / "1.geojson", (ring, {"name": "Hall"}), (shapely.box(0, 0, 30, 30), {}))
    found = zones_at(path, (5, 5), (11, 11), (15, 15), (35, 5))
    assert found == [Zone.OPEN, Zone.BLOCK, Zone.OPEN, Zone.OUTSIDE]


def test_a_thin_wall_is_unbroken_except_at_its_door(tmp_path):
    path = write(
        tmp_path / "1.geojson",
        (shapely.box(9.98, 4, 10.04, 5), {"Type": "B_Door"}),
        (shapely.box(10, 0, 10.02, 10), {"ifc_class": "IfcWallStandardCase"}),
        (shapely.box(0, 0, 10, 10), {"TYPE": "Rooms"}),
        (shapely.box(10, 0, 13, 10), {"indoor": "corridor"}),
    )
    assert zones_at(path, (5, 5), (12, 5)) == [Zone.ROOM, Zone.OPEN]
    walled = (read_plan(path).zones(GRID)[56:64, 20:60] == Zone.WALL).any(axis=0)
    assert walled[:14].all() and walled[23:].all() and not walled[16:20].any()


@pytest.mark.parametrize("turn", [1, 1j, np.exp(0.6j)])
def test_two_control_points_place_an_image_at_any_angle(tmp_path, turn):
    def place_m(column, row):
        place = 15 + 15j + 0.05 * turn * ((column - 200) - 1j * (row - 100))
        return place.real, place.imag

    grey = np.full((200, 400), 255, np.uint8)
    grey[:, 300], grey[:60, :100] = 0, 200
    Image.fromarray(grey).save(tmp_path / "1.png")
    rows = [",".join(map(str, (*pixel, *place_m(*pixel)))) for pixel in [(10, 20), (380, 150)]]
    (tmp_path / "1.points.csv").write_text("\n".join(["pixel_x,pixel_y,x,y", *rows]))
    found = zones_at(tmp_path / "1.png", place_m(50, 30), place_m(50, 170), place_m(450, 100))
    assert found == [Zone.BLOCK, Zone.OPEN, Zone.OUTSIDE]
    across = [place_m(column, 100) for column in range(290, 310)]
    assert Zone.WALL in zones_at(tmp_path / "1.png", *across)


def test_control_points_have_the_units_of_their_header(tmp_path):
    Image.new("L", (100, 50), 255).save(tmp_path / "1.png")
    (tmp_path / "1.points.csv").write_text("px,py,x (cm),y (cm)\n0,50,0,0\n100,50,2000,0\n")
    np.testing.assert_allclose(
        read_plan(tmp_path / "1.png").bounds_m, [(0, 0), (20, 10)], atol=1e-9
    )


def test_bad_images_and_points_are_named(tmp_path):
    (tmp_path / "1.png").write_bytes(b"not a picture")
    (tmp_path / "1.points.csv").write_text("pixel_x,pixel_y,x,y\n0,0,0,0\n0,0,5,5\n")
    with pytest.raises(InputError, match="two different points"):
        read_plan(tmp_path / "1.png")
    (tmp_path / "1.points.csv").write_text("pixel_x,pixel_y,x,y\n0,0,0,0\n9,0,5,5\n")
    with pytest.raises(InputError, match="cannot be read as an image"):
        read_plan(tmp_path / "1.png")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,-50,0,0\n100,-40,20,0", "above the picture"),
        ("0,50,10.0001,53.5\n100,50,10.0006,53.5", "so close together.*degrees"),
        ("0,50,0,0\n100,,20,0", "line 3: the pixel is missing"),
    ],
)
def test_control_points_that_would_misplace_the_picture_are_refused(tmp_path, rows, message):
    Image.new("L", (100, 50), 255).save(tmp_path / "1.png")
    (tmp_path / "1.points.csv").write_text(f"pixel_x,pixel_y,x,y\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "1.png")


def test_a_picture_is_not_dropped_silently_over_the_name_of_its_points(tmp_path, caplog):
    for floor, name in enumerate(["0.png.points.csv", "1.points.CSV", "2_points.csv"]):
        Image.new("L", (100, 50), 255).save(tmp_path / f"{floor}.png")
        (tmp_path / name).write_text("px,py,x,y\n0 px,50 px,0,0\n100 px,50 px,20 m,0\n")
    bounds_m = [read_plan(path).bounds_m for path in find_plans(tmp_path)]
    np.testing.assert_allclose(bounds_m, [[(0, 0), (20, 10)]] * 2, atol=1e-9)
    assert "2_points.csv places no picture" in caplog.text


def test_finds_plans_but_not_routes_or_unplaced_pictures(tmp_path, caplog):
    box = (shapely.box(0, 0, 9, 9), {})
    write(tmp_path / "PlanEG.geojson", box)
    write(tmp_path / "F2" / "geojson_map.json", box)
    write(tmp_path / "route.geojson", (shapely.LineString([(0, 0), (1, 1)]), {}))
    Image.new("L", (4, 4)).save(tmp_path / "photo.png")
    assert [names[0] for names in find_plans(tmp_path).values()] == ["F2", "EG"]
    assert "photo.points.csv: photo.png" in caplog.text


def test_the_malls_basement_lies_under_its_other_floors(real_data):
    plans = [read_plan(real_data / f"ilc_site2/train/{f}/geojson_map.json") for f in ("B1", "F1")]
    below, above = (
        shapely.transform(plan.plan.polygons[0], lambda xy, shift=shift: xy + shift)
        for plan, shift in zip(plans, floor_shifts_m(plans), strict=True)
    )
    assert below.intersection(above).area > 0.7 * above.area
