"""A workbench project's project.json and comparison.json."""

from typing import Any

from indoor_core.migrations.versions import format_version

PROJECT_FORMAT = 1


def upgrade_project(record: dict[str, Any], source: object) -> dict[str, Any]:
    """The fields of the project's state. Up to 0.3.0 they were the same, but had no number."""
    format_version(record, PROJECT_FORMAT, source)
    return {name: value for name, value in record.items() if name != "format_version"}


def upgrade_comparison(record: dict[str, Any]) -> dict[str, Any]:
    """The last comparison. Up to 0.3.0 it paired rows at the truth's times, and stated no share."""
    for row in record["rows"]:
        scores = row["scores"]
        scores.setdefault("share_scored", scores["matched"] / scores["total"])
    return record
