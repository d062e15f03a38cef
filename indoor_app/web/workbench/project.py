"""What a user has loaded and made: a folder of plain files, listed in `project.json`."""

import contextlib
import dataclasses
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from indoor_app.web.workbench.state import Item, State
from indoor_core.errors import InputError
from indoor_core.files import read_json, write_json
from indoor_core.migrations.workbench import PROJECT_FORMAT, upgrade_project


@dataclass(frozen=True)
class Project:
    """One project's folder. The server and its worker may both change it."""

    root: Path

    def read(self) -> State:
        """The project as it is now."""
        if not (path := self.root / "project.json").is_file():
            raise InputError("This project has been deleted. Reload the page.")
        stored = upgrade_project(read_json(path), path)
        stored["items"] = [Item(**item) for item in stored["items"]]
        return State(**stored)

    @contextlib.contextmanager
    def edit(self) -> Iterator[State]:
        """The state, which is saved unless the block fails."""
        with filelock.FileLock(self.root.parent / "lock"):
            yield (state := self.read())
            self.write(state)

    def write(self, state: State) -> None:
        """Saves the state. To change a project that exists, use `edit`."""
        record = {"format_version": PROJECT_FORMAT, **dataclasses.asdict(state)}
        write_json(self.root / "project.json", record)

    def path(self, item: Item) -> Path:
        """The item's file."""
        return self.root / item.file

    def view(self, item_id: str) -> Path:
        """The item as the map draws it."""
        return self.root / "views" / f"{item_id}.json"

    def tidy(self) -> None:
        """Deletes what nothing needs: removed items, and the files of steps that failed."""
        state = self.read()
        needed = {item.id for item in state.of()}
        for item in reversed(state.items):
            if item.id in needed:
                needed.update(item.inputs)
        # It writes only if it must, so that it can free a full disk.
        if any(item.id not in needed for item in state.items):
            with self.edit() as state:
                state.items = [item for item in state.items if item.id in needed]
        for folder in [*self.root.glob("files/*"), *self.root.glob("downloads/.partial-*")]:
            if folder.is_dir() and folder.name not in needed:
                shutil.rmtree(folder)
                self.view(folder.name).unlink(missing_ok=True)


@dataclass(frozen=True)
class Projects:
    """All projects under one folder, and which was opened last."""

    root: Path

    def __getitem__(self, project_id: str) -> Project:
        if project_id not in self._ids():
            raise InputError("This project has been deleted. Reload the page.")
        return Project(self.root / project_id)

    def _ids(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("*/project.json"))

    def names(self) -> dict[str, str]:
        """Each project's name by its id. One that is damaged does not keep the others shut."""
        names = {}
        for project_id in self._ids():
            with contextlib.suppress(InputError):
                names[project_id] = Project(self.root / project_id).read().name
        return dict(sorted(names.items(), key=lambda pair: pair[1].casefold()))

    def create(self) -> str:
        """Starts an empty project and opens it."""
        taken, project_id = set(self.names().values()), secrets.token_hex(4)
        name = next(f"Project {n}" for n in range(1, len(taken) + 2) if f"Project {n}" not in taken)
        Project(self.root / project_id).write(State(name))
        self.open(project_id)
        return project_id

    def open(self, project_id: str) -> None:
        """Makes it the project that the page opens with."""
        write_json(self.root / "current.json", self[project_id].root.name)

    def current(self) -> str:
        """The id of the project that was opened last."""
        if not (ids := list(self.names())):
            return self.create()
        with contextlib.suppress(InputError, FileNotFoundError):
            if (last := read_json(self.root / "current.json")) in ids:
                return last
        return ids[0]
