"""TensorFlow Datasets builders over the user's files, without TensorFlow and without a network."""

import abc
import contextlib
import hashlib
import importlib.util
import inspect
import io
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import tensorflow_datasets as tfds

from indoor_core.errors import InputError
from indoor_core.files import PathLike, cache_dir

Example = dict[str, Any]
_log = logging.getLogger(__name__)


def content_sha256(*sources: PathLike) -> str:
    """A hash of files, or of all that folders hold, which changes when any byte does."""
    digest = hashlib.sha256()
    for source in map(Path, sources):
        if not source.exists():
            raise InputError(f"{source} does not exist. Check the path.")
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(bytes(path.relative_to(source)))
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _code_files(builder: type) -> list[Path]:
    """The builder's own file, and the packages of it and of its bases down to this one."""
    methods = filter(inspect.isfunction, vars(builder).values())
    files = {Path(method.__code__.co_filename) for method in methods}
    for base in builder.__mro__[: builder.__mro__.index(FileBuilder) + 1]:
        package = sys.modules.get(base.__module__.partition(".")[0])
        for folder in getattr(package, "__path__", ()):
            files.update(Path(folder).rglob("*.py"))
    return sorted(filter(Path.is_file, files))


class FileBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Parses a file or folder once; the prepared copy is keyed by its content.

    A subclass gives `features` and `splits`. Make an example a block of many rows, with
    `encoding="bytes"` tensors: that reads a hundred times faster than a record a row.
    """

    VERSION = tfds.core.Version("1.0.0")
    # TFDS would look for checksum files beside the code, with a package that it does not install.
    code_path = None

    def __init__(self, source: PathLike) -> None:
        self.source = Path(source)
        self.sha256 = content_sha256(*self.files())
        # An edit to any code that the builder may call can read the same bytes differently.
        reader = content_sha256(*_code_files(type(self)))[:8]
        self._root = cache_dir() / "datasets" / f"{self.sha256[:24]}-{reader}"
        # TFDS's default format needs TensorFlow, and its Parquet writer loses records.
        super().__init__(data_dir=self._root, file_format="array_record")

    def files(self) -> list[Path]:
        """The files or folders that are read, if they are not all of `self.source`."""
        return [self.source]

    @abc.abstractmethod
    def features(self) -> dict[str, Any]:
        """The TFDS features of an example."""

    @abc.abstractmethod
    def splits(self) -> Mapping[str, Iterable[Example]]:
        """The examples of each split, read from `self.source`."""

    def load(self) -> dict[str, list[Example]]:
        """Every split's examples in order, from the cache where it has them."""
        if importlib.util.find_spec("array_record"):  # TFDS installs it on Linux only.
            try:
                return self._load_cached()
            except (OSError, RuntimeError):  # If the source is at fault, it fails again below.
                _log.info("The cache at %s is full or damaged, so it is not used.", self._root)
        codec = self.info.features
        return {
            name: [codec.deserialize_example_np(codec.serialize_example(e)) for e in examples]
            for name, examples in self.splits().items()
        }

    def _load_cached(self) -> dict[str, list[Example]]:
        self._root.mkdir(parents=True, exist_ok=True)
        # TFDS announces its work on standard output, which is for results.
        with filelock.FileLock(self._root / ".lock"), contextlib.redirect_stdout(io.StringIO()):
            tfds.disable_progress_bar()
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            self.download_and_prepare(download_config=config)
            self.info.read_from_directory(self.data_dir)  # Another process may have prepared it.
        return {name: list(self.as_data_source(split=name)) for name in self.info.splits}

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict(self.features())
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, Example]]]:
        return {name: self._generate_examples(rows) for name, rows in self.splits().items()}

    def _generate_examples(self, examples: Iterable[Example]) -> Iterator[tuple[int, Example]]:
        yield from enumerate(examples)


# Otherwise TFDS may ask a Google bucket about a data set of the same name.
tfds.core.utils.gcs_utils._is_gcs_disabled = True
