"""Fixes and odometry into one track."""

import fusion
from indoor_app.operations.notes import returns_notes
from indoor_core.files import PathLike
from indoor_core.io.tracks import read_tracks
from indoor_core.metrics.alignment import pair_by_name
from indoor_core.notes import note
from indoor_core.track import Track


@returns_notes
def fuse(
    fixes_path: PathLike,
    odometry_path: PathLike | None = None,
    *,
    noise: fusion.Noise,
    online: bool = False,
    clock_offset_s: float | None = None,
) -> list[fusion.Fused]:
    """One result for each trajectory of the fixes, with a note on what was fitted.

    Args:
        fixes_path: Absolute positions.
        odometry_path: Tracks in any origin and heading, paired with the fixes by name.
        noise: The levels that are known. The others are estimated.
        online: Use only the fixes received so far.
        clock_offset_s: Added to the fixes' times; by default it is looked for.
    """
    pairs = _read_pairs(fixes_path, odometry_path)
    results = fusion.fuse_all(pairs, online=online, noise=noise, clock_offset_s=clock_offset_s)
    for result in results:
        note(_summary(result))
    if noise.fix_sigma_m is None and any(fixes.sigma_m is None for fixes, _ in pairs):
        note("The fixes state no sigma, so it was estimated. If you know it, use --fix_sigma.")
    return results


def describe_noise(noise: fusion.Noise) -> str:
    """A sentence with each level."""
    return f"Noise: {', '.join(f'{name} {level:.3g}' for name, level in noise.given().items())}."


def _read_pairs(
    fixes_path: PathLike, odometry_path: PathLike | None
) -> list[tuple[Track, Track | None]]:
    fixes = read_tracks(fixes_path, simultaneous=True)
    if odometry_path is None:
        return [(track, None) for track in fixes]
    odometry = read_tracks(odometry_path)
    paired = {
        ours.name: theirs for ours, theirs in pair_by_name(fixes, odometry, ("fixes", "odometry"))
    }
    if len(paired) < len(fixes):
        note(f"Trajectories without odometry, which use fixes alone: {len(fixes) - len(paired)}.")
    if len(paired) < len(odometry):
        note(f"Trajectories without fixes, which are left out: {len(odometry) - len(paired)}.")
    return [(track, paired.get(track.name)) for track in fixes]


def _summary(result: fusion.Fused) -> str:
    parts = [f"Clock offset {result.clock_offset_s:+.2f} s"]
    if result.scale is not None:
        parts += [f"heading offset {result.heading_offset_deg:.1f} deg, scale {result.scale:.3f}"]
    parts += [f"{result.rejected} bad fixes"]
    summary = f"{', '.join(parts)}."
    return f"{result.track.name}: {summary}" if result.track.name else summary
