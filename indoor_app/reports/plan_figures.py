"""Tracks and their uncertainty, drawn on a venue's floor plans."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from shapely.plotting import patch_from_polygon

from indoor_app.reports.page import COLOURS, panels, plot_style
from indoor_app.tracking.layout import Layout
from indoor_core.files import staged
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.plans.zones import Zone
from indoor_core.track import Track

_ZONE_COLOURS = {
    Zone.OUTSIDE: "#f3f4f6",
    Zone.OPEN: "#ffffff",
    Zone.ROOM: "#f8f4ea",
    Zone.BLOCK: "#dcdfe4",
    Zone.WALL: "#858b95",
}
_WIDEST_RADIUS_M = 30.0  # A track that is not yet placed would cover the plan.
_MOST_CIRCLES = 2000


def draw_floor(
    ax: Any, layout: Layout, floor: int, tracks: Sequence[Track], truths: Sequence[Track] = ()
) -> None:
    """One floor, with the rows of each track and the waypoints of each truth that are on it."""
    zones, corner_m = layout.zones[floor], layout.origin_m[floor]
    extent_m = np.c_[corner_m, corner_m + np.multiply(zones.shape, layout.square_m)].ravel()
    colours = ListedColormap([_ZONE_COLOURS[zone] for zone in Zone])
    style = {"vmin": -0.5, "vmax": len(Zone) - 0.5, "interpolation_stage": "rgba"}
    ax.imshow(zones.T, colours, origin="lower", extent=extent_m, **style)
    shown_m = [np.zeros((0, 2))]
    for number, track in enumerate(tracks):
        assert track.sigma_m is not None
        colour, radius_m = COLOURS[number % (len(COLOURS) - 1)], radius_in_sigmas() * track.sigma_m
        here = (layout.floor_index(track.floor, len(track)) == floor) & (
            radius_m < _WIDEST_RADIUS_M
        )
        if not here.any():
            continue
        rows = np.flatnonzero(here)[:: here.sum() // _MOST_CIRCLES + 1]
        region = shapely.union_all(shapely.buffer(shapely.points(track.xy_m[rows]), radius_m[rows]))
        ax.add_patch(patch_from_polygon(region, facecolor=colour, alpha=0.13, linewidth=0))
        ax.plot(*np.where(here[:, None], track.xy_m, np.nan).T, color=colour, linewidth=1.5)
        shown_m.append(np.reshape(region.bounds, (2, 2)))
        for truth in (truth for truth in truths if truth.name == track.name):
            truth = truth.take(layout.floor_index(truth.floor, len(truth)) == floor)
            truth = truth.take(np.unique(truth.time_s // 2, return_index=True)[1])
            ax.plot(*truth.xy_m.T, "o", ms=3, mfc="white", mec=colour, mew=0.9, zorder=3)
            shown_m.append(truth.xy_m)
    if len(points_m := np.concatenate(shown_m)):
        middle_m, half_m = (points_m.min(0) + points_m.max(0)) / 2, np.ptp(points_m, axis=0) / 2
        half_m = np.maximum(half_m, 0.75 * half_m.max()) + 4
        ax.set(
            xlim=middle_m[0] + half_m[0] * np.r_[-1, 1], ylim=middle_m[1] + half_m[1] * np.r_[-1, 1]
        )
    ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", facecolor=_ZONE_COLOURS[Zone.OUTSIDE])


def legend_handles(with_truth: bool) -> list[Any]:
    """What the lines, bands and dots of `draw_floor` mean."""
    colour = COLOURS[-1]
    return [
        Line2D([], [], color=colour, label="track"),
        Patch(color=colour, alpha=0.2, linewidth=0, label="95% region"),
        Line2D([], [], ls="", marker="o", ms=4, mfc="white", mec=colour, label="true waypoint"),
    ][: 2 + with_truth]


@plot_style()
def tracks_figure(layout: Layout, tracks: Sequence[Track], truths: Sequence[Track] = ()) -> Figure:
    """A panel for each floor that a track visits; without tracks, for every floor."""
    visited = {n for track in tracks for n in layout.floor_index(track.floor, len(track)).tolist()}
    floors = sorted(visited) or list(range(len(layout.floors)))
    figure, axes = panels(len(floors), columns=2, height_in=4.6)
    for ax, floor in zip(axes, floors, strict=True):
        draw_floor(ax, layout, floor, tracks, truths)
        ax.set_title("" if layout.floors[floor] is None else f"Floor {layout.floors[floor]}")
    if tracks:
        figure.legend(handles=legend_handles(bool(truths)), loc="outside upper center", ncols=3)
    return figure


@plot_style()
def save_figure(figure: Figure, path: Path) -> None:
    """Writes the picture whole or not at all."""
    with staged(path) as partial:
        figure.savefig(partial, dpi=150)
