"""TensorFlow Datasets builders over files, which need neither TensorFlow nor a bucket."""

import abc
import contextlib
import functools
import importlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from indoor_core.cache import parsed_once
from indoor_core.errors import InputError
from indoor_core.files import PathLike, cache_dir, content_sha256, find_public_data
from indoor_core.notes import collect_notes

Example = dict[str, Any]


def tensor(*shape: int | None, dtype: type = float, doc: str | None = None) -> Any:
    """A feature that keeps every bit. By default TFDS rounds float64 to float32."""
    return tfds.features.Tensor(shape=shape, dtype=np.dtype(dtype).type, encoding="bytes", doc=doc)


class FileBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A data set in a file or folder, for TFDS and for training.

    TFDS prepares a record for each of `examples`. Training takes whole arrays from `load`, which
    is a hundred times faster. Both come from the one `parse`.

    Args:
        source: The file or folder. Without it, a public set is looked for under the name `HOME`.
        file_format: TFDS's own default needs TensorFlow, and its Parquet writer loses records.
        options: Those of any TFDS builder, such as `data_dir`.
    """

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put the data in manual_dir, under its name in docs/data.md."
    HOME: ClassVar[str | None] = None
    # An edit to these packages, or to a builder's own, can read the same bytes differently.
    READERS: ClassVar[tuple[str, ...]] = ("indoor_core.io", "indoor_core.geometry")
    # TFDS would look for checksum files beside the code, with a package that it does not install.
    code_path = None

    def __init__(
        self, source: PathLike | None = None, *, file_format: str = "array_record", **options: Any
    ) -> None:
        self._is_given = source is not None
        if source is not None:
            self.source = self.find(Path(source))
            # So that other files, or edited ones, are prepared in a folder of their own.
            data_dir = options.get("data_dir") or tfds.core.constants.get_default_data_dir()
            options["data_dir"] = tfds.core.Path(data_dir) / self.sha256[:16]
        super().__init__(file_format=file_format, **options)

    @abc.abstractmethod
    def features(self) -> dict[str, Any]:
        """The TFDS features of an example."""

    @abc.abstractmethod
    def parse(self) -> dict[str, Any]:
        """Reads each split from `self.source`, as dicts and lists of text and numeric arrays."""

    @abc.abstractmethod
    def examples(self) -> Mapping[str, Iterable[Example]]:
        """The examples of each split."""

    @classmethod
    def find(cls, path: Path | None) -> Path:
        """The file or folder to read, given the user's path if there is one."""
        if path is not None:
            return path
        if cls.HOME is None:
            raise InputError("This data set needs --config.data.path=FILE, or `source` in Python.")
        if (found := find_public_data(cls.HOME)) is None:
            raise InputError(
                f"There is no {cls.HOME} in $HYTRA_DATA or {cache_dir()}. Put that data set there"
                " (see docs/data.md), or give your own data with --config.data.path=PATH."
            )
        return found

    @functools.cached_property
    def source(self) -> Path:
        """The file or folder that is read."""
        return self.find(None)

    def files(self) -> list[Path]:
        """The files or folders that are read, if they are not all of `self.source`."""
        return [self.source]

    @functools.cached_property
    def _files(self) -> list[Path]:
        with collect_notes():  # `parse` names what was passed over, once.
            return self.files()

    @functools.cached_property
    def sha256(self) -> str:
        """A hash of the bytes that are read."""
        return content_sha256(*self._files)

    def load(self) -> dict[str, Any]:
        """What `parse` returns, from the cache unless the files or their readers have changed."""
        version = repr((self.sha256, self._files, content_sha256(*self._reading_code())))
        return parsed_once(f"{self.name} {self.source.resolve()}", version, self.parse)

    def _reading_code(self) -> list[Path]:
        files: set[Path] = set()
        for name in self.READERS:
            files.update(Path(importlib.import_module(name).__path__[0]).rglob("*.py"))
        bases = type(self).__mro__
        for base in bases[: bases.index(FileBuilder) + 1]:
            # By its methods, since a plugin's module cannot be looked up once it has run.
            for method in filter(inspect.isfunction, vars(base).values()):
                file = Path(inspect.unwrap(method).__code__.co_filename)
                is_in_package = file.with_name("__init__.py").exists()
                files.update(file.parent.glob("*.py") if is_in_package else [file])
        return sorted(filter(Path.is_file, files))

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=inspect.getdoc(type(self)),
            features=tfds.features.FeaturesDict(self.features()),
            metadata=tfds.core.MetadataDict(),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, Example]]]:
        with contextlib.suppress(AssertionError):  # TFDS's way to say that manual_dir is empty.
            if self.HOME and not self._is_given:
                manual = Path(dl_manager.manual_dir, self.HOME)
                self.source = self.find(manual if manual.exists() else None)
        return {name: self._generate_examples(rows) for name, rows in self.examples().items()}

    def _generate_examples(self, examples: Iterable[Example]) -> Iterator[tuple[int, Example]]:
        yield from enumerate(examples)
