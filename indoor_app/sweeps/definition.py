"""What a sweep file says: which config to train, what to vary, and what to rank by."""

import dataclasses
import json
import math
import numbers
import os
import runpy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from ml_collections import ConfigDict

from indoor_app.config_files import find_config, load_config
from indoor_core.errors import InputError

Settings = dict[str, Any]
MAX_TRIALS = 10_000
# Scores on different holdouts cannot be ranked.
_HOLDOUT_SETTINGS = ("holdout.share", "holdout.random", "holdout_share", "data.split_by")


@dataclasses.dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`; a whole one if the setting is. `log` spaces by ratio."""

    low: float
    high: float
    log: bool = False

    @property
    def count(self) -> float:
        """How many values it holds."""
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        return self.high - self.low + 1 if whole else math.inf


class Trial(NamedTuple):
    """One training run: a candidate, which is a choice of settings, with one seed."""

    candidate: int
    seed: int

    @property
    def name(self) -> str:
        return f"{self.candidate:03d}-seed{self.seed}"


@dataclasses.dataclass(frozen=True)
class Sweep:
    """What `get_config` returns in a sweep file.

    Attributes:
        base: The config to train, as FILE[:variant].
        score: A key under `holdout` in a run's metrics.json. An accuracy is best high, and any
            other score low.
        space: For each setting to vary, such as "model.width", its values or a `Range`.
        seeds: Every candidate trains once with each.
        candidates: How many a search tries. Without it, the sweep is the whole grid.
        overrides: Flags for every trial, such as "--config.steps=500".
    """

    base: str
    score: str
    space: Mapping[str, Sequence[Any] | Range] = dataclasses.field(default_factory=dict)
    seeds: Sequence[int] = (0, 1, 2)
    candidates: int | None = None
    overrides: Sequence[str] = ()

    def __post_init__(self) -> None:
        seeds = list(self.seeds) if isinstance(self.seeds, Iterable) else []
        whole = all(isinstance(seed, numbers.Integral) and seed >= 0 for seed in seeds)
        if not (seeds and whole and len(set(seeds)) == len(seeds)):
            raise InputError(f"List seeds that are 0 or more and all different, not {self.seeds}.")

    @property
    def maximise(self) -> bool:
        return self.score.endswith("accuracy")

    @property
    def size(self) -> int:
        """How many candidates there will be."""
        sizes = [v.count if isinstance(v, Range) else len(v) for v in self.space.values()]
        return int(min(self.candidates or math.inf, math.prod(sizes)))

    def flags(self, settings: Settings) -> list[str]:
        """The flags of `train` for these settings."""
        values = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
        chosen = [f"--config.{name}={value}" for name, value in values.items() if value is not None]
        return [f"--config={self.base}", *self.overrides, *chosen]

    def config(self, settings: Settings) -> ConfigDict:
        """The config that `train` would load."""
        return load_config(self.base, self.flags(settings)[1:])

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        space = {k: Range(**v) if isinstance(v, dict) else v for k, v in fields["space"].items()}
        return dataclasses.replace(cls(**fields), space=space)

    def checked(self) -> Self:
        """Refuses what could not train or be ranked, and gives each Range its setting's type."""
        fixed = {flag.partition("=")[0].removeprefix("--config.") for flag in self.overrides}
        if "seed" in {*fixed, *self.space}:
            raise InputError("The sweep sets each trial's seed. Choose them with --seeds=0,1,2.")
        if self.candidates is not None and self.candidates < 1:
            raise InputError(f"A search needs at least one candidate, not {self.candidates}.")
        if self.score.startswith("coverage"):
            raise InputError(f"{self.score} is best neither high nor low. Rank by an error.")
        if self.config({}).get("experiment") not in ("wifi", "odometry"):
            raise InputError(f"{self.base} has no held-out score. Sweep a WiFi or odometry config.")
        space = dict(self.space)
        for name, values in self.space.items():
            if name in fixed:
                raise InputError(f"The sweep varies {name}, so --config.{name} cannot fix it.")
            if name in _HOLDOUT_SETTINGS:
                raise InputError(f"{name} changes the holdout, so its values cannot be ranked.")
            for value in self._values_to_try(name, values):
                taken = self.config({name: value}).get(name, "unknown")
                if value is None and taken is not None:
                    raise InputError(f"{name} can be None only if it is so in {self.base}.")
            if isinstance(values, Range) and isinstance(taken, float):
                space[name] = Range(float(values.low), float(values.high), values.log)
        sweep = dataclasses.replace(self, space=space)
        if (trials := sweep.size * len(self.seeds)) > MAX_TRIALS:
            raise InputError(f"That is {trials:,} trials; the limit is {MAX_TRIALS:,}.")
        return sweep

    def _values_to_try(self, name: str, values: Sequence[Any] | Range) -> Sequence[Any]:
        if not isinstance(values, Range):
            if not isinstance(values, list | tuple) or not values:
                raise InputError(f"Give {name} a list of values or a Range, not {values!r}.")
            return values
        if self.candidates is None:
            raise InputError(f"{name} is a Range, so say how many `candidates` to search.")
        if not (0 if values.log else -math.inf) < values.low < values.high < math.inf:
            raise InputError(f"{name}: a Range must rise, and with `log` start above 0.")
        return values.low, values.high


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else np.asarray(value).tolist()


def load_sweep(name: str) -> Sweep:
    """Runs the sweep file FILE[:variant]. Its base config may lie beside it."""
    file, _, variant = name.partition(":")
    path = find_config(file)
    get_config = runpy.run_path(str(path)).get("get_config")
    sweep = get_config and get_config(*filter(None, [variant]))
    if not isinstance(sweep, Sweep):
        raise InputError(f"{name} is not a sweep: its get_config must return a Sweep.")
    try:  # Through JSON, so that it compares equal to its own record.
        sweep = Sweep.from_dict(json.loads(json.dumps(dataclasses.asdict(sweep), default=_plain)))
    except (TypeError, ValueError):
        raise InputError(f"{name}: a sweep takes numbers, text, and lists of them.") from None
    base = sweep.base.partition(":")[0]
    if not base.startswith("configs/") and (path.parent / base).is_file():
        return dataclasses.replace(sweep, base=str(path.parent / sweep.base))
    return sweep
