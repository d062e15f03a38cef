"""The endpoints that take, list and hand out recordings. See docs/phone.md."""

import mimetypes
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, HTTPException
from starlette.responses import StreamingResponse

from indoor_app.web.phone.store import MAX_PIECES, Piece, Store
from indoor_core.io.recordings.plain import write_recording
from indoor_core.io.tracks import write_tracks
from indoor_core.recording import Recording

Key = Annotated[
    str, fastapi.Path(pattern="^[0-9a-f]{8,32}$", description="Hex digits that the phone drew.")
]


def _download(name: str, write: Callable[[Path], None]) -> StreamingResponse:
    """Sends a file that is written for the occasion, and unlinked before a client can hang up."""
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        size, file = path.stat().st_size, path.open("rb")

    def chunks() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(1 << 20), b"")

    headers = {
        "Cache-Control": "no-store",
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Length": str(size),
    }
    return StreamingResponse(chunks(), headers=headers, media_type=mimetypes.guess_type(name)[0])


def router(folder: Path) -> APIRouter:
    """/api/recordings, whose files are in `folder`."""
    api, store = APIRouter(prefix="/api", tags=["Recordings"]), Store(folder)

    def read(key: str) -> Recording:
        if (recording := store.read(key)) is None:
            raise HTTPException(404, "There is no such recording, or it has no samples.")
        return recording

    def write_all(path: Path) -> None:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for recording in filter(None, (store.read(row["id"]) for row in store.summaries())):
                write_recording(recording, path.with_name(f"{recording.name}.csv"))
                for table in sorted(path.parent.glob("*.csv")):
                    archive.write(table, table.name)
                    table.unlink()

    @api.put("/recordings/{id}/pieces/{number}")
    def put_piece(
        id: Key, number: Annotated[int, fastapi.Path(ge=0, lt=MAX_PIECES)], piece: Piece
    ) -> dict[str, int]:
        """Stores a piece, and answers once it is on the disk. Repeating one does no harm."""
        store.put(id, number, piece)
        return {"stored": number}

    @api.get("/recordings")
    def recordings() -> list[dict[str, Any]]:
        """All recordings, the newest first."""
        return store.summaries()

    @api.get("/recordings.zip")
    def all_recordings() -> StreamingResponse:
        """Every recording's tables. Unzipped, they are a folder to train on."""
        return _download("recordings.zip", write_all)

    @api.get("/recordings/{id}/sensors.csv")
    def sensors(id: Key) -> StreamingResponse:
        """The motion sensors, as a plain recording."""
        recording = read(id)
        return _download(f"{recording.name}.csv", lambda path: write_recording(recording, path))

    @api.get("/recordings/{id}/waypoints.csv")
    def waypoints(id: Key) -> StreamingResponse:
        """The marked waypoints, which belong beside the sensors' table."""
        recording = read(id)
        if (marks := recording.waypoints) is None:
            raise HTTPException(404, "This recording has no waypoints.")
        return _download(f"{recording.name}.waypoints.csv", lambda path: write_tracks(marks, path))

    @api.delete("/recordings/{id}")
    def delete(id: Key) -> dict[str, str]:
        """Removes a recording for good."""
        if not store.delete(id):
            raise HTTPException(404, "There is no such recording.")
        return {"deleted": id}

    return api
