"""Uploaded files and archives, put on disk under harmless names and within limits."""

import re
import shutil
import zipfile
import zlib
from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.files import staged

MAX_UPLOAD_BYTES = 250 << 20
MAX_UNZIPPED_BYTES = 1 << 30
MAX_FILES = 2000
_DEEPEST, _LONGEST_NAME_BYTES = 8, 100


def safe_name(name: str) -> str:
    """Letters, digits and a few marks: readers need a file's suffix and stem, and nothing more."""
    kept = re.sub(r"[^\w .()+,=-]", "_", name).encode()[-_LONGEST_NAME_BYTES:]
    return kept.decode(errors="ignore").strip(". ") or "_"


def place(folder: Path, name: str) -> Path | None:
    """A new path under `folder` for a file of this name, or None for a hidden one."""
    parts = [part for part in re.split(r"[/\\]", name) if part.strip(".")][-_DEEPEST:]
    if not parts or any(part.startswith((".", "__MACOSX")) for part in parts):
        return None
    path = folder.joinpath(*map(safe_name, parts))
    if path.exists() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"Two files are called {path.relative_to(folder)}. Rename one.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def unpack(folder: Path) -> list[str]:
    """Replaces each uploaded zip with a folder, and returns the errors of those that it dropped.

    Zips inside a zip stay as they are.
    """
    errors = []
    unzipped: list[zipfile.ZipInfo] = []
    for path in [path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".zip"]:
        try:
            with staged(folder / safe_name(path.stem)) as partial:
                partial.mkdir()
                unzipped += _unzip(path, partial, unzipped)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            errors.append(f"{path.name} cannot be unzipped: {error}. Zip it again.")
        except InputError as error:
            errors.append(str(error))
        path.unlink()
    return errors


def _unzip(path: Path, folder: Path, earlier: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """Unpacks the members, if they and the `earlier` ones of this upload are within the limits."""
    if path.with_name(folder.name).exists():
        raise InputError(f"Two files are called {folder.name}. Rename one.")
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        total_bytes = sum(member.file_size for member in earlier + members)
        if len(earlier + members) > MAX_FILES or total_bytes > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{path.name} is over the limit of {MAX_FILES:,} files and"
                f" {MAX_UNZIPPED_BYTES >> 30} GiB unzipped. Upload a part of it."
            )
        # The other methods cannot be held to their stated size while they unpack.
        if {m.compress_type for m in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise InputError(f"{path.name} is not an ordinary zip. Zip it again.")
        for member in members:
            if target := place(folder, member.filename):
                with archive.open(member) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    return members
