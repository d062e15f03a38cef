import dataclasses
import json

import numpy as np
import pytest
import shapely
from PIL import Image

from hytra_jax.data.deduplicate import FreshReadings
from indoor_app.demo import simulated_site
from indoor_app.experiments import venue
from indoor_app.tracking import Layout, Tracker, default_config, train_venue
from indoor_core import InputError, Recording, Scan, Track
from indoor_core.plans.readers import read_plan
from indoor_core.plans.zones import Grid, Zone
from odometry_jax import Odometer


def test_fixes_in_another_frame_are_refused():
    path = Track(np.array([0.0, 9.0]), np.array([[0.0, 0.0], [9.0, 0.0]]))
    tracker = Tracker(Layout.of({}, [path]), Odometer.load())
    in_utm = Track(path.time_s, path.xy_m + np.array([565_000, 5_933_000]), crs="EPSG:32632")
    with pytest.raises(InputError, match=r"walk: The nearest fix .* outside the venue"):
        tracker.track([Recording("walk", fixes=in_utm)])


@pytest.mark.parametrize(("train", "test"), [("a", "a/b"), ("a/b", "a"), ("a", "a")])
def test_the_survey_and_the_test_walks_may_not_overlap(tmp_path, train, test):
    config = default_config()
    config.data.update(path=str(tmp_path / train), test_path=str(tmp_path / test))
    with pytest.raises(InputError, match="is inside"):
        venue.run(config, None)


def test_an_empty_report_does_not_make_an_old_list_new():
    reports = [Scan(0, {"a": -50}), Scan(2, {}), Scan(4, {"a": -50}), Scan(6, {"a": -51})]
    assert [len(scan.rss_dbm) for scan in map(FreshReadings(), reports)] == [1, 0, 0, 1]


def test_a_stray_last_seen_time_does_not_silence_an_access_point():
    reports = [Scan(s, {"a": -50}, {"a": seen_s}) for s, seen_s in [(0, 1000), (10, 9), (12, 11)]]
    assert [len(scan.rss_dbm) for scan in map(FreshReadings(), reports)] == [1, 1, 1]


@pytest.mark.parametrize("word", ["indoor", "Outdoor area"])
def test_an_indoor_or_outdoor_polygon_is_no_door(tmp_path, word):
    shapes = {word: shapely.box(0, 0, 10, 10), "wall": shapely.box(4, 0, 6, 10)}
    features = [
        {"properties": {"type": kind}, "geometry": shapely.geometry.mapping(shape)}
        for kind, shape in shapes.items()
    ]
    (tmp_path / "1.geojson").write_text(json.dumps({"features": features}))
    zones = read_plan(tmp_path / "1.geojson").zones(Grid(np.zeros(2), 0.25, (40, 40)))
    assert (zones[8, 20], zones[20, 20]) == (Zone.OPEN, Zone.WALL)


def test_mirrored_control_points_are_refused(tmp_path):
    Image.new("L", (100, 100), 255).save(tmp_path / "1.png")
    points = "pixel_x,pixel_y,x,y\n0,0,0,0\n100,0,20.2,0\n0,100,0,{}\n"
    (tmp_path / "1.points.csv").write_text(points.format(-19.9))
    assert abs(read_plan(tmp_path / "1.png").pixel_m) == pytest.approx(0.2, abs=0.01)
    (tmp_path / "1.points.csv").write_text(points.format(19.9))
    with pytest.raises(InputError, match="anticlockwise"):
        read_plan(tmp_path / "1.png")


def test_a_mirrored_survey_is_refused():
    walk = simulated_site.DemoSite().walk(simulated_site.BUILDINGS[0], [1], 4, seed=0)
    swapped = dataclasses.replace(walk.waypoints, xy_m=walk.waypoints.xy_m[:, ::-1])
    with pytest.raises(InputError, match="mirror image"):
        train_venue([dataclasses.replace(walk, waypoints=swapped)], {}, default_config())
