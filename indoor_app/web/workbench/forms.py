"""The forms of the page: their fields, and what each field accepts."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from indoor_app.web.workbench.outcome import FieldError
from indoor_app.web.workbench.state import ESTIMATES, TRACKS, Item, State


class Field(NamedTuple):
    """One setting. Where a command has it too, the name is that of its flag.

    Attributes:
        name: The argument of the step.
        label: What the user reads.
        kind: `text`, `number`, `whole`, `range`, `whole range`, `flag`, `choice`, `rows` (of the
            waypoints), `item` or `items`.
        default: For items, the kinds that are chosen unasked, the best first.
        options: A choice's labels by value; the kinds of item on offer; a number's limits.
        empty: What an empty field means. Without it, the field is required.
        group: The heading of the fold that hides it.
    """

    name: str
    label: str
    kind: str
    default: Any = None
    options: Any = (0, math.inf)
    empty: str = ""
    group: str = ""


class Form(NamedTuple):
    """A step with its button and fields. With `needs`, what to do first if an item is lacking."""

    step: str
    button: str
    fields: tuple[Field, ...] = ()
    needs: str = ""


_MORE, _SPELLS = "More settings", "Spells of semantic error"
_RECORDING = Field("recording", "Recording", "item", ("recording",), ("recording",))
_TRUTH = Field("truth", "Ground truth", "item", ("truth",), TRACKS)
_ONLINE = Field("online", "Online: use only the past", "flag", False)
_SEED = Field("seed", "Seed", "whole", "0", (0, 2**32))
_NETWORKS = {"network": "Shipped network", "model": "The served model's network"}
_ATTITUDES = {"default": "As in training", "auto": "The phone's own", "madgwick": "Madgwick filter"}
_ATTITUDES |= {"madgwick_compass": "Madgwick filter with compass"}
_ALIGNMENTS = {"auto": "Odometry alone, rigidly", "none": "None", "start": "Join the starts"}
_ALIGNMENTS |= {"rigid": "Turn and shift", "similarity": "Turn, shift and scale"}
_PLACEMENTS = {"hand": "In the hand", "pocket": "In a pocket", "bag": "In a bag"}
_PLACEMENTS |= {"swinging": "In a swinging hand"}
_FIGURES = {"map": "Map, as shown", "cdf": "Error distribution", "time": "Error over time"}

FORMS = {
    "example": Form("editing.example", "Load the example"),
    "settings": Form(
        "editing.settings",
        "Save",
        (
            Field("name", "Name", "text"),
            Field("crs", "Projection of x, y", "text", empty="local metres"),
        ),
    ),
    "truth": Form(
        "steps.run_truth",
        "Generate ground truth",
        (
            _RECORDING,
            Field("waypoints", "Waypoints", "item", ("waypoints",), ("waypoints",)),
            Field("chosen", "", "rows", group="Choose waypoints"),
            Field(
                "method",
                "Dead reckoning",
                "choice",
                "network",
                _NETWORKS | {"steps": "Step counting, as in L5IN+"},
                group=_MORE,
            ),
        ),
        "Load a recording and its waypoints first, or place waypoints on the map.",
    ),
    "walk": Form(
        "editing.walk",
        "Walk the line",
        (
            Field("line", "Line", "item", ("line",), ("line",)),
            Field("speed", "Speed (m/s)", "number", "1.2", (0.1, 3)),
            _SEED,
            Field("placement", "Phone", "choice", "hand", _PLACEMENTS),
        ),
        "Draw a line on the map first.",
    ),
    "simulate": Form(
        "steps.run_simulate",
        "Simulate 5G",
        (
            _TRUTH,
            Field("error", "Error (m)", "range", "1", (0, 1e4)),
            Field("rate", "Rate (Hz)", "number", "1", (0.001, 1000)),
            Field("users", "Users", "whole", "1", (1, 1e9)),
            _SEED,
            Field("antennas", "Antennas", "items", ("antennas",), ("antennas",), "none"),
            Field("spells", "Spells in the walk", "whole range", "0", (0, 1000), group=_SPELLS),
            Field("spell_length", "Length (s)", "range", "2:10", (0, 1e6), group=_SPELLS),
            Field("spell_error", "Error in a spell (m)", "range", "5:15", (0, 1e4), group=_SPELLS),
            Field("hide_spells", "The network does not notice them", "flag", False, group=_SPELLS),
            Field("capacity", "Capacity (requests/s)", "number", "500", (0.001, 1e9), group=_MORE),
            Field("quality_classes", "Quality classes", "whole", "5", (1, 10_000), group=_MORE),
        ),
        "Make or load a ground truth first.",
    ),
    "odometry": Form(
        "steps.run_odometry",
        "Run odometry",
        (
            _RECORDING,
            Field("method", "Network", "choice", "network", _NETWORKS, group=_MORE),
            Field("attitude", "Attitude", "choice", "default", _ATTITUDES, group=_MORE),
        ),
        "Load a recording first.",
    ),
    "fuse": Form(
        "steps.run_fuse",
        "Fuse",
        (
            Field("fixes", "Fixes", "item", ("fixes", "track"), TRACKS),
            Field("odometry", "Odometry", "item", ("odometry",), TRACKS, "none: fixes alone"),
            _ONLINE._replace(group=_MORE),
            Field("fix_sigma", "Error of a fix (m)", "number", "", (0, 1e6), "fitted", _MORE),
            Field("drift", "Drift (m/√s)", "number", "", (0, 1e6), "fitted", _MORE),
            Field("clock_offset", "Clock offset (s)", "number", "", (-1e10, 1e10), "fitted", _MORE),
        ),
        "Simulate or load fixes first.",
    ),
    "track": Form("steps.run_track", "Track", (_RECORDING, _ONLINE), "Load a recording first."),
    "compare": Form(
        "comparison.compare",
        "Compare",
        (
            _TRUTH._replace(default=("truth", "waypoints"), options=(*TRACKS, "waypoints")),
            Field("tracks", "Tracks", "items", ESTIMATES, TRACKS),
            Field("plans", "Point in polygon of", "items", ("plan",), ("plan", "polygon"), "none"),
            Field("align", "Alignment", "choice", "auto", _ALIGNMENTS, group=_MORE),
            Field("window", "Window of RTE (s)", "number", "60", (0.01, 1e6), group=_MORE),
        ),
        "You need a ground truth and one other track.",
    ),
    "export": Form("export.export", "Download the zip"),
    "figure": Form(
        "figures.figure",
        "Download the figure",
        (
            Field("which", "Figure", "choice", "map", _FIGURES),
            Field("file_format", "Format", "choice", "png", {"png": "PNG", "svg": "SVG"}),
        ),
    ),
}
# The fields for files: a label, and the files that each takes.
UPLOADS = {
    "project": ("Everything at once", "a zip of your files, or an export"),
    "plan": ("Floor plans", "GeoJSON in any CRS, or in metres"),
    "recording": ("Recordings", "CSV, a phone app's zip, sensor files"),
    "waypoints": ("Waypoints", "[time,] x, y [, floor]"),
    "antennas": ("Antennas", "x, y"),
    "truth": ("Ground truth", "time, x, y"),
    "track": ("Tracks and fixes", "time, x, y [, sigma, floor]"),
}


def offered(field: Field, state: State) -> list[Item]:
    """The items that a field may choose from."""
    return [item for item in state.of(*field.options) if item.complete]


def choose(field: Field, state: State, value: Any, seen: list[str]) -> Any:
    """Keeps the user's choice of items, but takes up suitable ones that are not yet `seen`."""
    items = offered(field, state)
    suited = [item.id for kind in field.default for item in items[::-1] if item.kind == kind]
    fresh, present = [each for each in suited if each not in seen], [item.id for item in items]
    if field.kind == "items":
        return [each for each in present if each in (value or ()) or each in fresh]
    if suited and (suited[0] in fresh or value not in (*present, None)):
        # A truth that was bent from the odometry would flatter it, so the recording's own wins.
        own = state.own_truth(state[suited[0]]) if "truth" in field.default else None
        return own.id if own else suited[0]
    return value if value in present else None


def parse(form: Form, values: Mapping[str, Any], state: State) -> dict[str, Any]:
    """The arguments of a step, from what was typed and chosen."""
    arguments = {}
    for field in form.fields:
        try:
            arguments[field.name] = _parse(field, values.get(field.name), state)
        except ValueError as error:
            lacking = field.kind in ("item", "items") and not offered(field, state)
            raise FieldError(field.name, form.needs if lacking else str(error)) from None
    return arguments


def _parse(field: Field, value: Any, state: State) -> Any:
    if field.kind == "flag":
        return bool(value)
    if field.kind == "rows":
        return [int(row) for row in value or ()]
    if isinstance(value, str):
        value = value.strip()
    if value in (None, "", []):
        if not field.empty:
            raise ValueError("Choose one." if "item" in field.kind else "Fill this in.")
        return [] if field.kind == "items" else None
    if field.kind in ("item", "items", "choice"):
        allowed = field.options if field.kind == "choice" else [i.id for i in offered(field, state)]
        if not all(each in allowed for each in (value if field.kind == "items" else [value])):
            raise ValueError("That is no longer there. Choose again.")
        return value
    return str(value) if field.kind == "text" else _parse_numbers(field, str(value))


def _parse_numbers(field: Field, text: str) -> Any:
    (low, high), whole, pair = field.options, "whole" in field.kind, "range" in field.kind
    advice = f"Give a {'whole number' if whole else 'number'} from {low:,.10g} to {high:,.10g}"
    advice += ", or a range such as 2:5." if pair else "."
    if not re.search(r"[1-9]\d*,\d{3}\b", text):  # 0,5 is a half, but 1,500 is ambiguous.
        text = text.replace(",", ".")
    try:
        numbers = [int(part) if whole else float(part) for part in text.split(":")]
    except ValueError:
        raise ValueError(advice) from None
    in_order = len(numbers) <= (2 if pair else 1) and numbers == sorted(numbers)
    if not (in_order and all(low <= number <= high for number in numbers)):
        raise ValueError(advice)
    numbers = [int(number) if number == int(number) else number for number in numbers]
    return ":".join(map(str, numbers)) if pair else numbers[0]
