"""A workbench project's project.json."""

from typing import Any

from indoor_core.migrations.versions import format_version

PROJECT_FORMAT = 1


def upgrade_project(record: dict[str, Any], source: object) -> dict[str, Any]:
    """The fields of the project's state. Up to 0.3.0 they were the same, but had no number."""
    format_version(record, PROJECT_FORMAT, source)
    return {name: value for name, value in record.items() if name != "format_version"}
