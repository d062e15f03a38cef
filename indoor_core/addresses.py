"""The names of radios: one form for a MAC address, whichever tool printed it."""

import functools
import re
import unicodedata

_SEPARATORS = re.compile(r"[\s:._\\\-\u2010-\u2015\uff1a]+")
_HEX_PREFIX = re.compile(r"^0?x")  # C writes 0x, and R puts X before a header that is a number.
_CANONICAL = re.compile(r"([0-9a-f]{2}:){5}[0-9a-f]{2}")
_REMEMBERED = 1 << 14  # A phone reports the same radios again and again.


def mac_address(name: object) -> str | None:
    """The address as `02:0a:11:22:33:01`, or None if the name is not one.

    It may be in either case, and parted by colons, dashes, dots, spaces or nothing. Six groups may
    each lack a leading zero, as macOS prints them.
    """
    text = str(name).strip().lower()
    if _CANONICAL.fullmatch(text):
        return text
    groups = [group for group in _SEPARATORS.split(_HEX_PREFIX.sub("", text)) if group]
    if len(groups) == 6:
        groups = [group.zfill(2) for group in groups]
    if any(len(group) % 2 for group in groups):
        return None
    address = ":".join(re.findall("..", "".join(groups)))
    return address if _CANONICAL.fullmatch(address) else None


@functools.lru_cache(_REMEMBERED)
def radio_name(name: object) -> str:
    """What to store and show: an address in its one form, and any other name as typed."""
    return mac_address(name) or str(name).strip()


@functools.lru_cache(_REMEMBERED)
def radio_key(name: object) -> str:
    """What to compare: `radio_name` without letter case, and with one encoding of accents."""
    return unicodedata.normalize("NFC", radio_name(name)).casefold()
