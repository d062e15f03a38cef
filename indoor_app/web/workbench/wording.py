"""Counts, durations and the operations' messages, in the words of the page."""

import re
from collections.abc import Mapping


def counted(number: int, noun: str) -> str:
    """Such as `1 row` or `2,500 rows`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    """Such as `42 s` or `3.5 min`."""
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def renamed(text: str, names: Mapping[str, str]) -> str:
    """The text with each path or flag in `names` replaced by what the user knows it as."""
    longest_first = sorted(names, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda found: names[found[0]], text)
