"""Looking models and data sets up by the name that a config gives."""

from collections.abc import Callable
from typing import Generic, TypeVar

from indoor_core.errors import InputError

Entry = TypeVar("Entry")


class Registry(Generic[Entry]):
    """Names for one kind of thing. A look-up never imports, so a stored name cannot run code."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, Entry] = {}

    def register(self, name: str) -> Callable[[Entry], Entry]:
        """A decorator that files its class or function under `name`."""

        def add(entry: Entry) -> Entry:
            self._entries[name] = entry
            return entry

        return add

    def __getitem__(self, name: str) -> Entry:
        if name not in self._entries:
            raise InputError(
                f"No {self._kind} is called {name!r}; there are {', '.join(sorted(self._entries))}."
                " For your own, import the file that registers it, or pass --plugin=FILE."
            )
        return self._entries[name]
