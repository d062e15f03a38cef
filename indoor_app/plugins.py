"""Running the user's --plugin files, and noticing when they have changed under a run."""

import hashlib
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.files import read_json, write_json

_RECORD = ".plugins.json"


def run_plugin(file: str) -> None:
    """Runs the file, which may import those beside it."""
    if not Path(file).exists():
        raise InputError(f"There is no plugin {file}. Give the path of a Python file.")
    # Last, so that the user's files hide no package.
    sys.path.append(str(Path(file).resolve().parent))
    runpy.run_path(file)


def _digests(files: Sequence[str]) -> list[str]:
    paths = filter(Path.is_file, map(Path, files))
    return sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)


def edited_since(workdir: Path, files: Sequence[str]) -> bool:
    """Whether the run in `workdir` began with other versions of these files."""
    record, digests = workdir / _RECORD, _digests(files)
    return bool(digests) and record.is_file() and read_json(record) != digests


def tie_to_run(workdir: Path, files: Sequence[str]) -> None:
    """Notes the files' versions, and refuses to go on from weights that other versions trained."""
    if any(workdir.glob("training/**/checkpoints/*")) or (workdir / "metrics.json").exists():
        if edited_since(workdir, files):
            raise InputError(
                f"{workdir} was trained before {' or '.join(files)} was edited."
                " Choose another --workdir."
            )
    elif (workdir / "config.json").exists() or not any(workdir.glob("[!.]*")):
        workdir.mkdir(parents=True, exist_ok=True)
        write_json(workdir / _RECORD, _digests(files))
