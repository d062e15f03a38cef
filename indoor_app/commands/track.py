"""`track`: follows recordings through a building with WiFi, IMU and floor plan."""

import argparse
import itertools
from pathlib import Path

from indoor_app.commands.track_flags import add_track_output, write_track_output
from indoor_core.errors import InputError
from indoor_core.files import refuse_existing

_WALKS_AT_ONCE = 32  # Bounds the memory that a large folder takes.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument(
        "recordings", nargs="+", type=Path, metavar="RECORDING", help="walks, or folders of them"
    )
    parser.add_argument(
        "--model", required=True, metavar="DIR", help="the workdir of a run of configs/venue.py"
    )
    parser.add_argument(
        "--online", action="store_true", help="use only the past; by default tracks are smoothed"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="also draw the tracks on the plan, as PNG or SVG"
    )
    add_track_output(parser)


def _find(paths: list[Path]) -> list[Path]:
    from indoor_core.io.recordings import find_recordings, side_tables

    by_name: dict[str, Path] = {}
    for path in paths:
        if not (found := find_recordings(path) or ([path] if path.is_file() else [])):
            raise InputError(f"{path} holds no recordings; docs/recordings.md lists the formats.")
        for file in found:
            first = by_name.setdefault(side_tables.stem(file), file)
            if not first.samefile(file):
                raise InputError(f"{first} and {file} would share a trajectory's name. Rename one.")
    return list(by_name.values())


def run(args: argparse.Namespace) -> None:
    """Writes `time, x, y, sigma, floor, trajectory` at 2 Hz."""
    import indoor_core
    from indoor_app import tracking
    from indoor_core.training.devices import one_thread_a_program

    refuse_existing(args.out, args.overwrite)
    refuse_existing(args.plot, args.overwrite)
    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{args.plot} must end in .png, .svg or .pdf.")
    if args.online:
        one_thread_a_program()
    paths, tracker = iter(_find(args.recordings)), tracking.Tracker.load(args.model)
    tracks: list[indoor_core.Track] = []
    while batch := list(itertools.islice(paths, _WALKS_AT_ONCE)):
        recordings = [indoor_core.read_recording(path, labels=False) for path in batch]
        tracks += filter(len, tracker.track(recordings, online=args.online))
    if not tracks:
        raise InputError(f"Nothing places any of these walks. Is {args.model} their venue?")
    write_track_output(tracks, args)
    if args.plot:
        from indoor_app.reports.plan_figures import save_figure, tracks_figure

        save_figure(tracks_figure(tracker.layout, tracks), args.plot)
