"""The walks that a server is tracking: each apart from the others, bounded, and expiring."""

import bisect
import collections
import math
import operator
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any

from fastapi import HTTPException

from indoor_app.tracking.chunks import SensorChunk
from indoor_app.tracking.start import Start
from indoor_app.tracking.tracker import Tracker, TrackStream
from indoor_app.web.server.pieces import Repeats, check_post, dbm_notes
from indoor_app.web.server.refusals import too_busy
from indoor_core.errors import InputError
from indoor_core.notes import collect_notes
from indoor_core.track import Track
from odometry_jax.odometer import Odometer

MAX_STREAMS, IDLE_S = 500, 300.0
MAX_HELD, PATIENCE_S = 16, 3.0  # How many posts wait for an earlier one, and for how long.
MAX_BACKLOG = 10_000  # Samples and readings, held or waiting for their step.
KEPT_ROWS = 240
_FIRST = operator.itemgetter(0)
_UNPLACED = "No position yet: that takes a start, a fix, or a fresh scan of a surveyed place."

Json = dict[str, Any]
Clock = Callable[[], float]
Unpack = Callable[[], SensorChunk]  # Called once, when the posts before it have been taken.


class _ToldFloors:
    """In the open there is no floor to find, so each row has the one that was last named."""

    def __init__(self, first: str | None) -> None:
        self._named: list[tuple[float, str | None]] = [(-math.inf, first)]

    def add(self, fixes: Track) -> None:
        named = () if fixes.floor is None else zip(fixes.time_s.tolist(), fixes.floor, strict=True)
        self._named += [(time_s, floor) for time_s, floor in named if floor is not None]
        self._named = sorted(self._named, key=_FIRST)[-KEPT_ROWS:]

    def at(self, time_s: float) -> str | None:
        return self._named[max(bisect.bisect(self._named, time_s, key=_FIRST) - 1, 0)][1]


def _rows(track: Track, told: _ToldFloors | None) -> list[Json]:
    assert track.sigma_m is not None
    floor: Any = [None] * len(track) if track.floor is None else track.floor
    floor = map(told.at, track.time_s) if told else floor
    columns = track.time_s.tolist(), *track.xy_m.T.tolist(), track.sigma_m.tolist(), floor
    names = ("time", "x", "y", "sigma", "floor")
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


class LiveStream:
    """One walk. Any thread may call it; each call returns a `StreamState` as JSON.

    Args:
        venue: Without one the walk is in the open, near its start or else its first fix.
        odometer: For that case.
        start: Where the walk begins, if that is known.
        clock: The server's, in seconds.
        first_seq: The number of the first post.
    """

    def __init__(
        self,
        venue: Tracker | None,
        odometer: Odometer,
        start: Start | None = None,
        clock: Clock = time.monotonic,
        first_seq: int = 0,
    ) -> None:
        self.id, self.used_s = secrets.token_urlsafe(16), clock()
        self._odometer, self._clock, self._lock = odometer, clock, threading.Lock()
        tracker = venue or (Tracker.in_the_open(odometer, start) if start else None)
        self._walk: TrackStream | None = tracker.stream(start) if tracker else None
        self._hears_wifi, self._has_imu = bool(venue and venue.wifi), False
        self._told = None if venue else _ToldFloors(start.floor if start else None)
        self._repeats, self._next_seq = Repeats(), first_seq
        self._held: dict[int, tuple[float, int, Unpack]] = {}  # Since when, and how large.
        self._kept = collections.deque[Json](maxlen=KEPT_ROWS)
        self._position: Json | None = None
        self._new: list[Json] = []
        self._notes: list[str] = []

    def post(self, piece: SensorChunk, seq: int | None = None) -> Json:
        """Takes samples. With `seq`, a post that overtook another waits for it a while."""
        check_post(piece)
        return self.post_packed(lambda: piece, piece.size, seq)

    def post_packed(self, unpack: Unpack, size: int, seq: int | None) -> Json:
        """The same for samples that can only be read in order."""
        with self._lock:
            if seq is not None and seq > self._next_seq:
                self._held.setdefault(seq, (self._clock(), size, unpack))
            else:
                self._take(unpack())
                self._next_seq += seq == self._next_seq
            self._release()
            if self._held:
                self._notes.append(f"Later posts are waiting for number {self._next_seq}.")
            elif self._position is None:
                self._notes.append(_UNPLACED)
            return self._state()

    def look(self, since_s: float | None = None) -> Json:
        """The state, and with `since_s` those of the latest rows that come after that time."""
        with self._lock:
            self._release()
            kept = [] if since_s is None else [row for row in self._kept if row["time"] > since_s]
            return self._state() if since_s is None else self._state() | {"rows": kept}

    def finish(self) -> Json:
        """Ends the walk, with the rows that were waiting for later samples."""
        with self._lock:
            self._release(everything=True)
            if self._walk:
                with collect_notes() as notes:
                    self._add(self._walk.finish())
                self._notes += notes
            return self._state()

    def _release(self, everything: bool = False) -> None:
        while self._held:
            first = min(self._held)
            since_s, sizes, _ = zip(*self._held.values(), strict=True)
            has_room = len(self._held) <= MAX_HELD and sum(sizes) <= MAX_BACKLOG
            if first > self._next_seq:
                if has_room and self._clock() - min(since_s) < PATIENCE_S and not everything:
                    return
                self._notes.append(f"Went on without post {self._next_seq}.")
            self._next_seq = first + 1
            try:
                self._take(self._held.pop(first)[2]())
            except (InputError, HTTPException) as error:  # Its sender has had its answer.
                self._notes.append(f"Post {first} was refused: {getattr(error, 'detail', error)}")

    def _take(self, piece: SensorChunk) -> None:
        new = self._repeats.without(piece)
        if repeated := piece.size - new.size:
            self._notes.append(f"Left out {repeated} samples that were repeated or too late.")
        if new.scans and not self._hears_wifi:
            self._notes.append("Scans are passed over: --model is not a venue with WiFi.")
        self._notes += dbm_notes(scan.rss_dbm for scan in new.scans)
        if self._walk is None and new.fixes:
            near = Start(tuple(new.fixes.xy_m[0]))
            self._walk = Tracker.in_the_open(self._odometer, near).stream()
        if self._walk is None or not new.size:
            return
        if self._walk.backlog > MAX_BACKLOG:
            raise HTTPException(413, "This stream is full, as its time stands still. Open another.")
        with collect_notes() as notes:
            track = self._walk.push(*new)
        self._notes += notes
        self._repeats.remember(new, self._walk.latest_s)
        self._has_imu |= new.imu is not None
        if self._told and new.fixes:
            self._told.add(new.fixes)
        self._add(track)
        placed, rows = self._walk.located, []
        if not self._has_imu:  # Then nothing moves the clock on, and a scan would wait.
            rows = _rows(self._walk.preview(), self._told)
            self._position = rows[-1] if rows else self._position
        if not (placed or rows):
            self._position = None

    def _add(self, track: Track) -> None:
        rows = _rows(track, self._told)
        self._new += rows
        self._kept += rows
        self._position = rows[-1] if rows else self._position

    def _state(self) -> Json:
        rows, notes, self._new, self._notes = self._new, self._notes, [], []
        status = "tracking" if self._position else "waiting"
        state = {"id": self.id, "status": status, "position": self._position}
        return state | {"rows": rows, "notes": notes}


class Streams:
    """The open streams, by an id that cannot be guessed."""

    def __init__(
        self, venue: Tracker | None, odometer: Odometer, clock: Clock = time.monotonic
    ) -> None:
        self.venue, self.odometer, self._clock = venue, odometer, clock
        self._open: dict[str, LiveStream] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            self._expire()
            return len(self._open)

    def __contains__(self, stream_id: str) -> bool:
        return stream_id in self._open

    def open(self, start: Start | None = None, first_seq: int = 0) -> LiveStream:
        """A new stream, or 429 if there are `MAX_STREAMS`."""
        stream = LiveStream(self.venue, self.odometer, start, self._clock, first_seq)
        with self._lock:
            self._expire()
            if len(self._open) >= MAX_STREAMS:
                raise too_busy(f"{MAX_STREAMS} streams are open.")
            self._open[stream.id] = stream
        return stream

    def find(self, stream_id: str) -> LiveStream | None:
        """The stream, whose life begins anew; None if it has ended or expired."""
        with self._lock:
            stream = self._open.get(stream_id)
            if stream is None or self._clock() - stream.used_s > IDLE_S:
                return None
            stream.used_s = self._clock()
            return stream

    def __getitem__(self, stream_id: str) -> LiveStream:
        if (stream := self.find(stream_id)) is None:
            raise HTTPException(404, "This stream has ended or expired. Open another.")
        return stream

    def close(self, stream_id: str) -> Json:
        """Finishes a stream and forgets it."""
        stream = self[stream_id]
        with self._lock:
            self._open.pop(stream_id, None)
        return stream.finish()

    def _expire(self) -> None:
        oldest_s = self._clock() - IDLE_S
        self._open = {key: one for key, one in self._open.items() if one.used_s >= oldest_s}
