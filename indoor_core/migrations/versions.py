"""The format number that every stored record carries."""

from typing import Any

from indoor_core.errors import InputError


def format_version(record: dict[str, Any], newest: int, source: object) -> int:
    """The record's format, or 0 if it is from before its kind had a number.

    Args:
        record: As it was read from JSON.
        newest: The format that this release writes. A later one is refused.
        source: What messages call the record, usually its path.
    """
    version = record.get("format_version", 0)
    if not isinstance(version, int) or version < 0:
        raise InputError(f"{source} is damaged: its format is {version!r}. Copy it again.")
    if version > newest:
        raise InputError(f"{source} has format {version}, which is newer. Upgrade hytra-jax.")
    return version
