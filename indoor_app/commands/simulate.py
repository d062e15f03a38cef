"""`hytra simulate`: simulated 5G fixes along a true track."""

import argparse
from pathlib import Path

from indoor_app.commands.output import (
    add_track_output,
    check_outputs,
    print_notes,
    write_track_output,
)


def _range(text: str) -> tuple[float, float]:
    low, _, high = text.partition(":")
    try:
        return float(low), float(high or low)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number or LOW:HIGH") from None


def _whole_range(text: str) -> tuple[int, int]:
    low, high = _range(text)
    if not (low.is_integer() and high.is_integer()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number or LOW:HIGH")
    return int(low), int(high)


# Flag, field of Network, type, placeholder, help. The defaults are Network's own.
_NETWORK_FLAGS = (
    ("error", "error_m", _range, "M", "standard deviation per axis, or LOW:HIGH (default 1)"),
    ("rate", "rate_hz", float, "HZ", "fixes a second (default 1)"),
    ("users", "users", int, "N", "people who share the network (default 1)"),
    ("capacity", "capacity_hz", float, "HZ", "requests answered a second (default 500)"),
    ("spells", "spells", _whole_range, "N", "spells of semantic error, or LOW:HIGH (default 0)"),
    ("spell_length", "spell_length_s", _range, "S", "each spell's length (default 2:10)"),
    ("spell_error", "spell_error_m", _range, "M", "standard deviation in a spell (default 5:15)"),
    ("quality_classes", "quality_classes", int, "N", "grades of quality (default 5)"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("truth", type=Path, help="a track file, a recording or a folder of them")
    for flag, field, kind, metavar, text in _NETWORK_FLAGS:
        parser.add_argument(f"--{flag}", dest=field, type=kind, metavar=metavar, help=text)
    parser.add_argument("--hide_spells", action="store_true", help="keep spells out of `sigma`")
    parser.add_argument("--antennas", metavar="FILE", help="x and y of each antenna")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same fixes")
    add_track_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the fixes."""
    check_outputs(args)
    from indoor_app.operations.simulate import simulate
    from indoor_core.simulators.five_g import Network

    given = {field: getattr(args, field) for _, field, *_ in _NETWORK_FLAGS}
    given = {field: value for field, value in given.items() if value is not None}
    network = Network(**given, hide_spells=args.hide_spells)
    fixes, notes = simulate(args.truth, network, antennas_path=args.antennas, seed=args.seed)
    print_notes(notes)
    write_track_output(fixes, args)
