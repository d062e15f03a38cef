import numpy as np
import pytest

from indoor_core.addresses import mac_address, radio_key, radio_name

SPELLINGS = [
    lambda octets: ":".join(f"{n:02X}" for n in octets),
    lambda octets: ":".join(f"{n:x}" for n in octets),  # macOS
    lambda octets: "".join(f"{n:02x}:" for n in octets),
    lambda octets: "\\:".join(f"{n:02X}" for n in octets),  # nmcli --terse
    lambda octets: octets.hex(),
    lambda octets: "0x" + octets.hex().upper(),
    lambda octets: "X" + octets.hex("."),  # R
    lambda octets: f" {octets.hex('-')} ",
    lambda octets: octets.hex(".", 2),  # Cisco
    lambda octets: octets.hex("-", 3),  # HP
    lambda octets: octets.hex(" "),
]


@pytest.mark.parametrize("spell", SPELLINGS)
def test_every_spelling_gives_one_address(spell):
    for numbers in np.random.default_rng(0).choice([0, 2, 10, 16, 171, 255], (50, 6)).tolist():
        assert radio_name(spell(bytes(numbers))) == bytes(numbers).hex(":")


@pytest.mark.parametrize(
    "name", ["Lobby Printer", "WAP001", "Cafe", "10.0.0.1", "2:a:11:22:33", ""]
)
def test_another_name_is_kept_as_typed_and_matched_in_any_case(name):
    assert (mac_address(name), radio_name(name)) == (None, name)
    assert radio_key(name) == radio_key(name.swapcase())
