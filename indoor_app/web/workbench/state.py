"""What a project holds: its items and their kinds, its projection, and its forms' last values."""

import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from indoor_core.errors import InputError
from indoor_core.floors import floor_order
from indoor_core.labels import label_key

MAX_ITEMS = 300
LONGEST_LABEL = 80
_UNIX_S = 1e9  # Later times are dates, and earlier ones count from some start.
SITE_DEG = 0.02  # About 2 km: no site is larger.
KINDS = {
    "plan": "Floor plan",
    "recording": "Recording",
    "table": "Side table",
    "waypoints": "Waypoints",
    "antennas": "Antennas",
    "truth": "Ground truth",
    "fixes": "5G fixes",
    "odometry": "Odometry",
    "fused": "Fused",
    "tracked": "Tracked",
    "track": "Track",
    "line": "Line",
    "polygon": "Polygon",
    "markers": "Markers",
}
ESTIMATES = ("fixes", "odometry", "fused", "tracked", "track")
TRACKS = ("truth", *ESTIMATES)
DRAWINGS = ("line", "polygon", "markers")
ITEM_ID = re.compile(rf"({'|'.join(KINDS)})-[0-9a-f]{{6}}")


def shows_on(own_floor: str | None, floor: str | None) -> bool:
    """Whether what lies on one floor belongs on another. None stands for every floor."""
    return own_floor is None or floor is None or label_key(own_floor) == label_key(floor)


@dataclass
class Item:
    """One plan, recording, table or drawing. Its id alone decides where its files lie.

    Attributes:
        id: Its kind and a random number.
        label: What the user sees it as.
        floor: The floor of a plan or drawing; with None it shows on all.
        settings: The values of the form that made it.
        command: The arguments of `hytra` that make it again.
        inputs: The ids of what it was made from.
        walk: The digest of the recording that it came with or was made from.
        sensors: For a recording that came as one file a sensor, those that have arrived.
        crs: The projection that it was converted into, if it was.
        detail: A few words on its content.
        notes: What the operation reported.
        rows: A name for each waypoint.
        floors: The floors on which it shows.
        span_s: Its first and last time.
        bounds_deg: South, west, north and east on the map.
        digest: Of its content, by which a second copy is known.
        colour: On the map and in charts.
        shown: Whether it is on the map.
        removed: It is kept only because something else was made from it.
    """

    id: str
    label: str
    floor: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    command: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    walk: str = ""
    sensors: list[str] = field(default_factory=list)
    crs: str | None = None
    detail: str = ""
    notes: str = ""
    rows: list[str] = field(default_factory=list)
    floors: list[str] = field(default_factory=list)
    span_s: list[float] | None = None
    bounds_deg: list[float] | None = None
    digest: str = ""
    colour: str = ""
    shown: bool = True
    removed: bool = False

    @classmethod
    def new(cls, kind: str, label: str, **fields: Any) -> "Item":
        """An item whose files are yet to be written."""
        return cls(f"{kind}-{secrets.token_hex(3)}", label[:LONGEST_LABEL], **fields)

    @property
    def kind(self) -> str:
        return self.id.partition("-")[0]

    @property
    def folder(self) -> str:
        """Its place in the project, and in an export."""
        return f"files/{self.id}"

    @property
    def file(self) -> str:
        """What a command is given to read it."""
        if self.sensors:
            return f"{self.folder}/{self.kind}"
        suffix = ".geojson" if self.kind in ("plan", *DRAWINGS) else ".csv"
        return f"{self.folder}/{self.kind}{suffix}"

    @property
    def complete(self) -> bool:
        """False for a recording whose accelerometer or gyroscope is still to come."""
        return not self.sensors or {"acc", "gyr"} <= set(self.sensors)

    def is_called(self, name: str) -> bool:
        """Whether that is its label, but for the number that a second of one name gets."""
        return name[:LONGEST_LABEL] in (self.label, re.sub(r" \(\d+\)$", "", self.label))

    def overlaps(self, span_s: list[float] | None) -> bool:
        """Whether it shares some time with a span."""
        ours = self.span_s
        return bool(ours and span_s and ours[0] <= span_s[1] and span_s[0] <= ours[1])

    def is_of_another_walk(self, other: "Item") -> bool:
        """Times alone do not tell: two phones may share a walk, and two walks both begin at 0 s."""
        if not (self.span_s and other.span_s and self.walk and other.walk):
            return False
        return self.walk != other.walk and not (
            self.span_s[0] > _UNIX_S and self.overlaps(other.span_s)
        )


@dataclass
class State:
    """The content of `project.json`.

    Attributes:
        name: What the user calls the project.
        crs: The projection of all x and y, or None for local metres.
        origin_m: The point that the map of local metres is centred on.
        items: In the order added, those that were removed included.
        forms: The values that each form was last run with.
    """

    name: str
    crs: str | None = None
    origin_m: list[float] | None = None
    items: list[Item] = field(default_factory=list)
    forms: dict[str, dict[str, Any]] = field(default_factory=dict)

    def of(self, *kinds: str) -> list[Item]:
        """The items of these kinds, or of all."""
        return [item for item in self.items if not item.removed and item.kind in (kinds or KINDS)]

    def __getitem__(self, item_id: str) -> Item:
        for item in self.of():
            if item.id == item_id:
                return item
        raise InputError("Something that you chose has been removed. Choose again.")

    def own_truth(self, item: Item) -> Item | None:
        """The truth that came with the item's recording, and so owes nothing to its odometry."""
        own = (t for t in self.of("truth") if item.walk and t.walk == item.walk and not t.command)
        return next(own, None)

    @property
    def floors(self) -> list[str]:
        """From the bottom up."""
        return floor_order(floor for item in self.of() for floor in item.floors)
