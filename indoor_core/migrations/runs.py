"""The records of runs and sweeps: config.json, sweep.json and each trial's result."""

from collections.abc import Mapping
from typing import Any

from indoor_core.migrations.versions import format_version
from indoor_core.notes import note

RUN_FORMAT = 1  # Of all three records. Up to 0.3.0 they had no number.
# Up to 0.3.0 these hashed what had been parsed, which today's readers need not reproduce.
_HASHED_PARSED_DATA = ("odometry", "fusion_5g")


def with_defaults(stored: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, at any depth, in which those that did not exist yet have their defaults."""
    settings = {**defaults, **stored}
    for name, default in defaults.items():
        if isinstance(default, Mapping) and isinstance(settings[name], Mapping):
            settings[name] = with_defaults(settings[name], default)
    return settings


def upgrade_sweep(record: dict[str, Any], source: object) -> dict[str, Any]:
    """The fields of a sweep.json."""
    format_version(record, RUN_FORMAT, source)
    return {name: value for name, value in record.items() if name != "format_version"}


def upgrade_run(record: dict[str, Any], experiment: str | None, source: object) -> dict[str, Any]:
    """A config.json or a trial's result, without `data_sha256` if that cannot be compared."""
    unnumbered = format_version(record, RUN_FORMAT, source) == 0
    if unnumbered and experiment in _HASHED_PARSED_DATA and record.get("data_sha256"):
        note("This run began with 0.3.0 or earlier, so its data is taken to be unchanged.")
        return {name: value for name, value in record.items() if name != "data_sha256"}
    return record
