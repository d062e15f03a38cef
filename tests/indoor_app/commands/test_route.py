import io
import json

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

from indoor_app.operations.route import route
from indoor_core import InputError

WEST, EAST = (10.0001, 53.5001), (10.0009, 53.5001)


def write_hall(folder, *bounds):
    hall = shapely.geometry.mapping(shapely.box(*bounds))
    feature = {"type": "Feature", "geometry": hall, "properties": {"type": "corridor"}}
    (path := folder / "F1.geojson").write_text(json.dumps({"features": [feature]}))
    return path


def test_the_ends_may_be_degrees_in_either_order(hytra, tmp_path):
    plan = write_hall(tmp_path, 10, 53.5, 10.001, 53.5002)
    start, end = "{},{},F1".format(*WEST), "{1},{0}".format(*EAST)
    printed = hytra("route", f"--plans={plan}", f"--from={start}", f"--to={end}")
    corners = pd.read_csv(io.StringIO(printed))
    np.testing.assert_allclose(corners[["longitude", "latitude"]], [WEST, EAST], rtol=0, atol=1e-7)
    length_m = pyproj.Geod(ellps="WGS84").inv(*WEST, *EAST)[2]
    assert corners["distance"].iloc[-1] == pytest.approx(length_m, abs=0.05)
    (told,) = route(start, end, plan_paths=[plan]).notes
    assert told.startswith(end) and "latitude, longitude" in told


def test_degrees_are_named_where_the_plan_is_in_metres(tmp_path):
    with pytest.raises(InputError, match="not degrees"):
        route("1,1", "{},{}".format(*EAST), plan_paths=[write_hall(tmp_path, 0, 0, 30, 4)])
