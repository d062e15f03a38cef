"""Loads an export again."""

import contextlib
import re
import shutil
from pathlib import Path

from indoor_app.web.workbench import geometry, layers
from indoor_app.web.workbench.export import FORMAT, KEPT
from indoor_app.web.workbench.forms import FORMS
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.state import ITEM_ID, LONGEST_LABEL, Item
from indoor_core.errors import InputError
from indoor_core.files import read_json

# The next export's commands.txt is run on trust, so it must not pass on a flag such as --plugin.
_FLAGS = {field.name for form in FORMS.values() for field in form.fields} | {"model", "steps"}
_COMMAND = re.compile(
    rf"((truth|simulate|odometry|fuse|track)( files/[\w./-]+| --({'|'.join(_FLAGS)})(=\S+)?)*)?"
)


def find_exports(folder: Path) -> list[Path]:
    """The `settings.json` of each export under a folder."""
    found = []
    for path in folder.rglob("settings.json"):
        with contextlib.suppress(InputError, AttributeError):
            if read_json(path).get("format") == FORMAT:
                found.append(path)
    return found


def restore(project: Project, path: Path) -> list[Item]:
    """Adds an export's items under their own ids, so that its commands still hold."""
    stored = read_json(path)
    damaged = InputError(f"{path} is damaged. Export the project again.")
    try:
        rows = [{name: row[name] for name in KEPT} for row in stored["items"]]
        crs = stored["crs"] and geometry.parse_crs(stored["crs"]).to_string()
    except (AttributeError, KeyError, TypeError):
        raise damaged from None
    if not all(isinstance(row[name], KEPT[name]) for row in rows for name in KEPT):
        raise damaged
    items = [Item(**row | {"label": row["label"][:LONGEST_LABEL]}) for row in rows]
    for item in items:
        words = [*item.command, *item.inputs, *item.sensors]
        is_sound = ITEM_ID.fullmatch(item.id) and all(isinstance(word, str) for word in words)
        if not (is_sound and (path.parent / item.file).exists()) or item.crs not in (None, crs):
            raise damaged
        if not _COMMAND.fullmatch(" ".join(item.command)):
            raise damaged
    with project.edit() as state:
        if state.of() and state.crs != crs:
            raise InputError("This export has another projection. Load it into a new project.")
        state.crs = crs
        if not state.items and state.name.startswith("Project "):
            state.name = str(stored.get("name") or state.name)[:LONGEST_LABEL]
        present = {item.id: item for item in state.items}
        for item in items:
            if item.id in present and not item.removed:
                present[item.id].removed = False
    for item in items:
        if item.id not in present:
            folders = path.parent / item.folder, project.root / item.folder
            shutil.copytree(*folders, dirs_exist_ok=True)
            present[item.id] = layers.add(project, item)
    return [present[item.id] for item in items]
