"""Looking models, data sets and file formats up by name."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from indoor_core.errors import InputError

Entry = TypeVar("Entry")


class Registry(Generic[Entry]):
    """Names for one kind of thing. A look-up never imports, so a stored name cannot run code.

    Args:
        kind: What messages call an entry.
        built_in: The project's own entries. Listing them here, and leaving `register` to plugins,
            makes the registry complete whatever else has been imported.
    """

    def __init__(self, kind: str, built_in: Mapping[str, Entry] | None = None) -> None:
        self._kind = kind
        self._entries = dict(built_in or {})

    def register(self, name: str) -> Callable[[Entry], Entry]:
        """A decorator that files its class or function under `name`."""

        def add(entry: Entry) -> Entry:
            self._entries[name] = entry
            return entry

        return add

    def __iter__(self) -> Iterator[str]:
        """The names, in the order of their registration."""
        return iter(self._entries)

    def __getitem__(self, name: str) -> Entry:
        if name not in self._entries:
            raise InputError(
                f"No {self._kind} is called {name!r}; there are {', '.join(sorted(self))}."
                " For your own, import the file that registers it, or pass --plugin=FILE."
            )
        return self._entries[name]
