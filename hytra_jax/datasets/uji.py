"""UJIIndoorLoc (Torres-Sospedra et al., IPIN 2014; doi:10.24432/C5MS59)."""

import hashlib
import http.client
import logging
import urllib.request
import zipfile
import zlib
from pathlib import Path

from hytra_jax.data.readers import survey_from_table
from hytra_jax.data.survey import Survey
from hytra_jax.datasets.builder import SurveyBuilder
from indoor_core.errors import InputError
from indoor_core.files import cache_dir, find_public_data, staged
from indoor_core.io.tables import read_table

_log = logging.getLogger(__name__)

URL = "https://archive.ics.uci.edu/static/public/310/ujiindoorloc.zip"
SHA256 = {
    "trainingData.csv": "45ca0128bd12019c976bb4793e407c979c82995d7a5940ab7288620247905168",
    "validationData.csv": "5f90c536648cd657b2c516d20c4e0968d4003279ea6bd5d5d5322d3f1e8905c0",
}
_TRAIN, _TEST = SHA256
_ARCHIVE = "ujiindoorloc.zip"
_MAX_BYTES = 64 << 20  # The larger file has 43 MB.
_TIMEOUT_S = 5


def _read(source: Path, name: str) -> bytes | None:
    """One of the two files, from a zip or a folder."""
    if source.is_dir():
        found = [*source.glob(name), *source.glob(f"*/{name}")]
        return found[0].read_bytes() if found else None
    try:
        with zipfile.ZipFile(source) as archive:
            for member in archive.namelist():
                if Path(member).name == name:
                    return archive.open(member).read(_MAX_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{source} is not a whole zip file. Download it again.") from None
    return None


def _checked(source: Path, name: str) -> bytes:
    content = _read(source, name)
    if content is None or hashlib.sha256(content).hexdigest() != SHA256[name]:
        problem = "is missing" if content is None else "differs from the published file"
        raise InputError(f"{source} is not UJIIndoorLoc: {name} {problem}. Get it from {URL}.")
    return content


def _download() -> Path:
    target = cache_dir() / _ARCHIVE
    _log.info("Downloading UJIIndoorLoc from %s.", URL)
    with staged(target) as partial:
        try:
            with urllib.request.urlopen(URL, timeout=_TIMEOUT_S) as response:
                partial.write_bytes(response.read(_MAX_BYTES))
            for name in SHA256:
                _checked(partial, name)
        except (OSError, http.client.HTTPException, InputError) as error:
            reason = "what came is not the published file" if partial.exists() else error
            raise InputError(
                f"Could not download UJIIndoorLoc ({reason}).\nSave {URL} as {target}, or pass"
                " --config.data.path=FILE. `hytra demo` needs no download."
            ) from None
    return target


class UjiIndoorLoc(SurveyBuilder):
    """19,937 training scans, and the 1,111 of validationData.csv as the test split."""

    title = "UJIIndoorLoc"
    HOME = _ARCHIVE
    ACCESS_POINTS = 520

    @classmethod
    def is_at(cls, path: Path) -> bool:
        """Whether `path` is meant as this data set. An edited CSV is a user's own survey."""
        if path.suffix.lower() == ".zip" or path.is_dir():
            return _read(path, _TRAIN) is not None
        return path.name == _TRAIN and (
            hashlib.sha256(path.read_bytes()).hexdigest() == SHA256[_TRAIN]
        )

    @classmethod
    def find(cls, path: Path | None) -> Path:
        if path is None:
            return find_public_data(_ARCHIVE) or find_public_data("UJIndoorLoc") or _download()
        return path

    def surveys(self) -> dict[str, Survey]:
        is_csv = self.source.suffix.lower() == ".csv"
        source, names = self.source.parent if is_csv else self.source, {"train": _TRAIN}
        if not is_csv or (source / _TEST).exists():
            names["test"] = _TEST
        surveys = {
            split: survey_from_table(read_table(_checked(source, name), name=name))
            for split, name in names.items()
        }
        if "test" in surveys:
            del surveys["test"].labels["room"]  # Its SPACEID is 0 throughout: not recorded.
        return surveys
