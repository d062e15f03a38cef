"""The recordings that phones upload, piece by piece, in one SQLite file."""

import contextlib
import datetime
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from fastapi import HTTPException
from pydantic import BaseModel, Field

from indoor_app.web.server.refusals import cannot_store
from indoor_app.web.server.schemas import Many, Strict
from indoor_core.recording import Imu, Recording
from indoor_core.track import Track

FORMAT_VERSION = 1
MAX_PIECE_SAMPLES, MAX_PIECES, MAX_WAYPOINTS = 20_000, 100_000, 5000
MAX_SAMPLES, MAX_RECORDINGS, MAX_STORE_BYTES = 3_000_000, 5000, 8 << 30
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS recordings (
    id TEXT PRIMARY KEY, name TEXT, device TEXT, created_s REAL DEFAULT (strftime('%s')),
    pieces INTEGER DEFAULT 0, highest INTEGER DEFAULT 0, samples INTEGER DEFAULT 0,
    start_s REAL, end_s REAL, finished INTEGER DEFAULT 0,
    waypoints TEXT DEFAULT '[]', waypoints_piece INTEGER DEFAULT -1);
CREATE TABLE IF NOT EXISTS pieces (
    id TEXT REFERENCES recordings ON DELETE CASCADE, number INTEGER, imu BLOB, waypoints TEXT,
    PRIMARY KEY (id, number));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_ROW = np.dtype(("<f8", 7))
Number = Annotated[float, Field(ge=-1e10, le=1e10)]


class Waypoint(BaseModel):
    """A place that was marked in passing."""

    time: Number
    x: Number
    y: Number
    floor: str | None = Field(None, max_length=100)


class Piece(Strict):
    """A stretch of a recording. The first piece to arrive gives the name and the device."""

    name: str = Field("", max_length=200)
    device: str = Field("", max_length=400)
    imu: Many[tuple[Number, Number, Number, Number, Number, Number, Number]] = Field(
        [],
        max_length=MAX_PIECE_SAMPLES,
        description="Rows of time (s), acc x y z (m/s², +9.81 face up) and gyro x y z (rad/s).",
    )
    waypoints: Many[Waypoint] | None = Field(
        None, max_length=MAX_WAYPOINTS, description="All so far; they replace earlier pieces'."
    )
    last: bool = False


class Store:
    """A piece is on the disk when `put` returns. Threads and processes may share the folder."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "recordings.sqlite"

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=30)) as db, db:
                db.row_factory = sqlite3.Row
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    newer = f"{self._path.name} has the newer format {version}. Upgrade hytra-jax"
                    raise cannot_store(newer)
                db.executescript("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON;")
                if version == 0:
                    db.executescript(_SCHEMA)
                yield db
        except sqlite3.DatabaseError as error:
            raise cannot_store(f"{self._path.name}: {error}") from error

    def put(self, key: str, number: int, piece: Piece) -> None:
        """Stores a piece. They may come in any order, and more than once."""
        imu = np.array(piece.imu, "<f8").reshape(-1, 7)
        marks = piece.model_dump(include={"waypoints"})["waypoints"]
        content = imu.tobytes(), None if marks is None else json.dumps(marks)
        with self._open() as db:
            db.execute("BEGIN IMMEDIATE")
            query = "SELECT imu, waypoints FROM pieces WHERE id = ? AND number = ?"
            if stored := db.execute(query, (key, number)).fetchone():
                if tuple(stored) != content:
                    raise HTTPException(
                        409, f"Piece {number} is already stored, with other readings."
                    )
                return
            insert = "INSERT OR IGNORE INTO recordings (id, name, device) VALUES (?, ?, ?)"
            db.execute(insert, (key, piece.name, piece.device))
            db.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", (key, number, *content))
            db.execute(
                """UPDATE recordings SET
                pieces = pieces + 1, highest = max(highest, :number), samples = samples + :samples,
                start_s = coalesce(min(start_s, :start_s), start_s, :start_s),
                end_s = coalesce(max(end_s, :end_s), end_s, :end_s), finished = finished OR :last
                WHERE id = :id""",
                {"id": key, "number": number, "samples": len(imu), "last": piece.last}
                | {"start_s": min(imu[:, 0], default=None), "end_s": max(imu[:, 0], default=None)},
            )
            if marks is not None:
                update = "UPDATE recordings SET waypoints = ?, waypoints_piece = ?"
                where = "WHERE id = ? AND waypoints_piece < ?"
                db.execute(f"{update} {where}", (content[1], number, key, number))
            self._require_room(db, key)

    def _require_room(self, db: sqlite3.Connection, key: str) -> None:
        (samples,) = db.execute("SELECT samples FROM recordings WHERE id = ?", (key,)).fetchone()
        if samples > MAX_SAMPLES:
            raise HTTPException(
                413, f"A recording may have {MAX_SAMPLES:,} samples. Start another."
            )
        count, used = db.execute(
            "SELECT (SELECT count(*) FROM recordings), (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
        if count > MAX_RECORDINGS or used > MAX_STORE_BYTES:
            raise HTTPException(
                413,
                f"The server keeps {MAX_RECORDINGS:,} recordings and {MAX_STORE_BYTES >> 30} GiB."
                " Download and delete some.",
            )

    def summaries(self) -> list[dict[str, Any]]:
        """What each recording holds, the newest first."""
        with self._open() as db:
            rows = db.execute("SELECT * FROM recordings ORDER BY rowid DESC").fetchall()
        return [
            {
                "id": row["id"],
                "name": row["name"],
                "device": row["device"],
                "stem": _stem(row),
                "start": row["start_s"],
                "duration": (row["end_s"] or 0) - (row["start_s"] or 0),
                "samples": row["samples"],
                "waypoints": len(json.loads(row["waypoints"])),
                "missing_pieces": row["highest"] + 1 - row["pieces"],
                "finished": bool(row["finished"]),
            }
            for row in rows
        ]

    def read(self, key: str) -> Recording | None:
        """All that has arrived of a recording, or None if it has no samples."""
        with self._open() as db:
            row = db.execute("SELECT * FROM recordings WHERE id = ?", (key,)).fetchone()
            pieces = db.execute("SELECT imu FROM pieces WHERE id = ? ORDER BY number", (key,))
            rows = np.frombuffer(b"".join(piece["imu"] for piece in pieces), _ROW)
        if row is None or not len(rows):
            return None
        marks, waypoints = pd.DataFrame(json.loads(row["waypoints"])), None
        if len(marks):
            floor = marks["floor"].to_numpy(object) if marks["floor"].notna().any() else None
            waypoints = Track(marks["time"].to_numpy(), marks[["x", "y"]].to_numpy(), floor=floor)
        imu = Imu(rows[:, 0], rows[:, 1:4], rows[:, 4:])
        return Recording(_stem(row), imu, waypoints=waypoints)

    def delete(self, key: str) -> bool:
        """Removes a recording, and says whether there was one."""
        with self._open() as db:
            db.execute("PRAGMA secure_delete = ON")  # Or the walk would stay in the free pages.
            return db.execute("DELETE FROM recordings WHERE id = ?", (key,)).rowcount > 0


def _stem(row: sqlite3.Row) -> str:
    """The name of a recording's files, which holds none of the user's text."""
    created = datetime.datetime.fromtimestamp(row["created_s"], datetime.UTC)
    return f"walk-{created:%Y%m%d-%H%M%S}-{row['id']}"
