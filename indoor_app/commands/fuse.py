"""`hytra fuse`: fixes and odometry into one track."""

import argparse

from indoor_app.commands.output import (
    add_track_output,
    check_outputs,
    print_notes,
    write_track_output,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("--fixes", required=True, metavar="FILE", help="absolute positions")
    parser.add_argument("--odometry", metavar="FILE", help="a track in any origin and heading")
    parser.add_argument("--online", action="store_true", help="use only the fixes received so far")
    parser.add_argument(
        "--clock_offset",
        type=float,
        metavar="S",
        help="seconds to add to the fixes' times; by default they are looked for",
    )
    parser.add_argument("--fix_sigma", type=float, metavar="M", help="a fix's error per axis")
    parser.add_argument("--drift", type=float, metavar="M", help="odometry drift per root second")
    parser.add_argument("--noise", metavar="FILE", help="noise levels, as --save_noise writes them")
    parser.add_argument("--save_noise", metavar="FILE", help="store the levels that were used")
    add_track_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the fused tracks, and notes what was fitted."""
    check_outputs(args, save_noise=args.save_noise)
    from fusion import Noise
    from indoor_app.operations.fuse import describe_noise, fuse

    stored = Noise.load(args.noise).given() if args.noise else {}
    flags = Noise(fix_sigma_m=args.fix_sigma, drift_m_per_sqrt_s=args.drift).given()
    results, notes = fuse(
        args.fixes,
        args.odometry,
        noise=Noise(**stored | flags),
        online=args.online,
        clock_offset_s=args.clock_offset,
    )
    used = Noise.median([result.noise for result in results])
    print_notes([*notes, describe_noise(used)])
    if args.save_noise:
        used.save(args.save_noise)
    write_track_output([result.track for result in results], args)
