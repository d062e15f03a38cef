"""`hytra fuse`: fixes and odometry into one track."""

import argparse
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from indoor_app.commands.track_flags import add_track_output, write_track_output
from indoor_core.errors import InputError
from indoor_core.files import refuse_existing

if TYPE_CHECKING:
    from fusion import Fused
    from indoor_core import Track

_MOST_NOTES = 10
_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("--fixes", required=True, metavar="FILE", help="absolute positions")
    parser.add_argument("--odometry", metavar="FILE", help="a track in any origin and heading")
    parser.add_argument("--online", action="store_true", help="use only the fixes received so far")
    parser.add_argument(
        "--clock_offset",
        type=float,
        metavar="S",
        help="seconds to add to the fixes' times; by default the smoother looks for them",
    )
    parser.add_argument("--fix_sigma", type=float, metavar="M", help="a fix's error per axis")
    parser.add_argument("--drift", type=float, metavar="M", help="odometry drift per root second")
    parser.add_argument("--noise", metavar="FILE", help="noise levels, as --save_noise writes them")
    parser.add_argument("--save_noise", metavar="FILE", help="store the levels that were used")
    add_track_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the fused tracks, and notes what was fitted."""
    import fusion

    refuse_existing(args.out, args.overwrite)
    refuse_existing(args.save_noise, args.overwrite)
    if args.out and args.out == args.save_noise:
        raise InputError(f"--out and --save_noise are both {args.out}. Give each its own file.")
    stored = fusion.Noise.load(args.noise).given() if args.noise else {}
    flags = fusion.Noise(fix_sigma_m=args.fix_sigma, drift_m_per_sqrt_s=args.drift).given()
    noise, pairs = fusion.Noise(**stored | flags), _read_pairs(args.fixes, args.odometry)
    results = fusion.fuse_all(
        pairs, online=args.online, noise=noise, clock_offset_s=args.clock_offset
    )
    for result in results[:_MOST_NOTES]:
        _log.info("%s", _note(result))
    if more := results[_MOST_NOTES:]:
        shifted = sum(result.clock_offset_s != 0 for result in more)
        _log.info("And %d more trajectories, %d with a clock offset.", len(more), shifted)
    if noise.fix_sigma_m is None and any(fixes.sigma_m is None for fixes, _ in pairs):
        _log.info("The fixes state no sigma, so it was estimated. If you know it, use --fix_sigma.")
    if args.save_noise:
        fusion.Noise.median([result.noise for result in results]).save(args.save_noise)
    write_track_output([result.track for result in results], args)


def _read_pairs(
    fixes_path: str, odometry_path: str | None
) -> Sequence[tuple["Track", "Track | None"]]:
    from indoor_core.io.tracks import read_tracks
    from indoor_core.metrics.alignment import pair_by_name

    fixes = read_tracks(fixes_path, simultaneous=True)
    if odometry_path is None:
        return [(track, None) for track in fixes]
    odometry = read_tracks(odometry_path)
    paired = {
        ours.name: theirs for ours, theirs in pair_by_name(fixes, odometry, ("fixes", "odometry"))
    }
    if len(paired) < len(fixes):
        _log.info(
            "%d trajectories have no odometry, and use fixes alone.", len(fixes) - len(paired)
        )
    if len(paired) < len(odometry):
        _log.info("Left out %d trajectories that have no fixes.", len(odometry) - len(paired))
    return [(track, paired.get(track.name)) for track in fixes]


def _note(result: "Fused") -> str:
    parts = [f"clock offset {result.clock_offset_s:+.2f} s"]
    if result.scale is not None:
        parts += [f"heading offset {result.heading_offset_deg:.1f} deg, scale {result.scale:.3f}"]
    parts += [f"{result.rejected} bad fixes"]
    levels = ", ".join(f"{name} {value:.3g}" for name, value in result.noise.given().items())
    return f"{result.track.name or 'Fused'}: {', '.join(parts)}.\n  Noise: {levels}."
