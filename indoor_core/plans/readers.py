"""Finding and reading the plans in a survey's folder. See docs/surveying.md."""

import contextlib
import dataclasses
import re
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageOps

from indoor_core.errors import InputError
from indoor_core.files import read_json
from indoor_core.floors import floor_number
from indoor_core.geometry.coordinates import box_holds_degrees
from indoor_core.geometry.plane import as_complex
from indoor_core.io.tables import read_table
from indoor_core.io.tracks import points_of
from indoor_core.notes import listed, note
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.plans.zones import ImagePlan, Kind, Plan, VectorPlan, Zone, kind_of

MAX_PIXELS = 80_000_000
_MOST_MISS_SHARE = 0.1  # Of the farthest control point's distance from their middle.
_FLOOR = {"type": "area"}
_POINTS_SUFFIXES = (".points.csv", ".points.CSV", ".points.xlsx", ".points.xls")
_MEANT_AS_POINTS = re.compile(r"[ ._-]points(\.(csv|txt|xlsx))+$", re.I)
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
_PLAN_WORDS = re.compile(
    r"^(geojson_map$|(floor[ _-]?)?(plan|map)[ ._-]*)|[ ._-]*(plan|map)$", re.I
)


def _points_file(image: Path) -> Path:
    files = [
        image.with_name(name + suffix)
        for name in (image.stem, image.name)
        for suffix in _POINTS_SUFFIXES
    ]
    return next(filter(Path.is_file, files), files[0])


def read_plan(path: Path, crs: str | None = None) -> Plan:
    """Reads GeoJSON, or an image with `<stem>.points.csv` beside it. Degrees become `crs`."""
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        return _read_image(path, crs)
    plan = FloorPlan.from_geojson(path, crs, widen=lambda said: kind_of(said) <= Kind.WALL)
    if max(map(kind_of, plan.properties)) <= Kind.WALL:  # Nothing says where the floor is.
        hull = shapely.GeometryCollection(list(plan.polygons)).convex_hull
        plan = dataclasses.replace(
            plan, polygons=np.append(plan.polygons, hull), properties=(*plan.properties, _FLOOR)
        )
    if plan.crs or not path.with_name("floor_info.json").is_file():
        return VectorPlan(plan)
    outline = shapely.geometry.shape(read_json(path)["features"][0]["geometry"])
    corners = np.reshape(outline.bounds, (2, 2))
    return VectorPlan(plan, corners[0] if box_holds_degrees(corners, path) else None)


def _read_image(path: Path, crs: str | None) -> ImagePlan:
    table = read_table(_points_file(path))
    pixel = table.numbers([table.require("pixel_x", "px"), table.require("pixel_y", "py")], "px")
    if (empty := np.isnan(pixel).any(axis=1)).any():
        raise table.error(int(empty.argmax()), None, "the pixel is missing")
    if len(pixel) and pixel[:, 1].max() <= 0 > pixel[:, 1].min():  # As QGIS shows them.
        raise InputError(
            f"{table.name} has every point above the picture. Count pixel_y downwards from the"
            " top, without a minus."
        )
    xy_m, projection = points_of(table, crs)
    source, target = as_complex(pixel).conj(), as_complex(xy_m)
    if min(len(set(source)), len(set(target))) < 2:
        raise InputError(f"{table.name} needs two different points, each with all four numbers.")
    pixel_m, origin_m = np.linalg.lstsq(np.vander(source, 2), target)[0]
    miss_m = np.abs(origin_m + pixel_m * source - target).max()
    if miss_m > _MOST_MISS_SHARE * np.abs(target - target.mean()).max():
        raise InputError(
            f"The points of {table.name} disagree by {miss_m:.1f} m. Check each, and that y lies"
            " anticlockwise of x, as on a map."
        )
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            colours = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise InputError(f"{path} has over {MAX_PIXELS:,} pixels. Scale it down.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None
    paper = Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("L")
    zone_of_grey = np.repeat([Zone.WALL, Zone.BLOCK, Zone.OPEN], [110, 130, 16]).astype(np.uint8)
    return ImagePlan(zone_of_grey[np.asarray(paper)], origin_m, pixel_m, projection or crs)


def _is_plan(path: Path) -> bool:
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        return _points_file(path).is_file()
    if path.suffix.lower() not in (".geojson", ".json"):
        return False
    text = path.read_bytes()
    if b'Polygon"' in text:
        return True
    if b'LineString"' not in text or b'"trajectory"' in text:  # The second is an exported track.
        return False
    # Lines are walls or a route. Under a plan's name they are read, so that doubt is an error.
    if _PLAN_WORDS.search(path.stem) or floor_number(path.stem) is not None:
        return True
    with contextlib.suppress(InputError, AttributeError, LookupError, TypeError):
        if any(kind_of(f["properties"] or {}) == Kind.WALL for f in read_json(path)["features"]):
            return True
    note(f"{path} is not taken as a plan: it has only lines, and none of the type wall.")
    return False


def floor_names(path: Path) -> list[str]:
    """The floor names that a plan's file and its folder suggest."""
    return [name for name in (_PLAN_WORDS.sub("", path.stem), path.parent.name) if name]


def find_plans(folder: Path) -> dict[Path, list[str]]:
    """Each plan under a folder, with the floor names that its file and folder suggest."""
    visible = [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    plans = {path: floor_names(path) for path in visible if path.is_file() and _is_plan(path)}
    pictures = [path for path in visible if path.suffix.lower() in _IMAGE_SUFFIXES]
    used = {_points_file(path) for path in pictures if path in plans}
    for path in visible if len(used) < len(pictures) else ():
        if _MEANT_AS_POINTS.search(path.name) and path not in used:
            note(f"{path} places no picture. For F1.png, the name is F1.points.csv.")
    if unplaced := [path for path in pictures if path not in plans]:
        names = listed(path.relative_to(folder) for path in unplaced)
        note(
            f"{folder}: pictures that are not used as plans, for lack of a table such as"
            f" {unplaced[0].stem}.points.csv: {names}."
        )
    return plans
