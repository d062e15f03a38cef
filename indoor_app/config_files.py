"""Finding a config file and applying the command line's overrides to it."""

import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from indoor_core.errors import InputError

# Found by place, not by import: a user's own `configs` package may come first on the path.
_SHIPPED = Path(__file__).parents[1] / "configs"


def find_config(name: str) -> Path:
    """The user's file of that name, or else the shipped one."""
    shipped = _SHIPPED / f"{name.removeprefix('configs/').removesuffix('.py')}.py"
    for path in (Path(name), shipped):
        if path.is_file() and path.suffix == ".py":
            return path
    paths = sorted(_SHIPPED.rglob("[!_]*.py"))
    names = ", ".join(path.relative_to(_SHIPPED.parent).as_posix() for path in paths)
    raise InputError(f"There is no config {name}. The shipped ones are {names}.")


def load_config(name: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """Loads FILE[:variant], with overrides such as `--config.seed=1`."""
    file, colon, variant = name.partition(":")
    argv = ["hytra", f"--config={find_config(file or name)}{colon}{variant}", *overrides]
    for flag, following in itertools.zip_longest(overrides, overrides[1:], fillvalue="--"):
        if flag.startswith("--config.") and "=" not in flag and following.startswith("--"):
            raise InputError(f"{flag} needs a value. Write flags as --config.NAME=VALUE.")
    values = flags.FlagValues()
    config_flags.DEFINE_config_file("config", lock_config=True, flag_values=values, sys_argv=argv)
    try:
        stray = values(argv)[1:]
    except (flags.Error, AttributeError, KeyError, TypeError, IndexError, SyntaxError) as error:
        raise InputError(f"{name}: {' '.join(str(error).split())}") from None
    if stray:
        raise InputError(f"Unexpected argument {stray[0]!r}. Write flags as --config.NAME=VALUE.")
    if not isinstance(values["config"].value, ConfigDict):
        raise InputError(f"{name} gives no ConfigDict. If it is a sweep, run `hytra sweep`.")
    return values["config"].value


def config_sha256(name: str) -> str:
    """A hash of the file in FILE[:variant]."""
    return hashlib.sha256(find_config(name.partition(":")[0]).read_bytes()).hexdigest()


def refuse_edited(name: str, earlier: dict[str, Any], config: ConfigDict) -> None:
    """Refuses a config that no longer gives the settings with which a sweep began."""
    from indoor_core.training.runs import as_stored, first_difference  # It loads JAX.

    if difference := first_difference(as_stored(config), earlier):
        raise InputError(f"{name} was edited during the sweep: {difference}. Undo the edit.")
