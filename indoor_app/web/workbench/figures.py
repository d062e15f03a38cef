"""The map and the charts as PNG or SVG files."""

from typing import Any

import numpy as np
import shapely
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from shapely.plotting import patch_from_polygon

from indoor_app.reports.page import plot_style
from indoor_app.reports.plan_figures import save_figure
from indoor_app.web.workbench import geometry
from indoor_app.web.workbench.outcome import FieldError, Outcome
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.results import CHARTS, read_comparison
from indoor_app.web.workbench.shapes import Shape, shapes_of
from indoor_app.web.workbench.state import shows_on

_MARKS = {
    "dots": {"marker": "o", "ms": 2.5, "mew": 0},
    "pin": {"marker": "o", "ms": 4.5, "mfc": "white"},
    "antenna": {"marker": "^", "ms": 8},
}


@plot_style()
def figure(
    project: Project,
    which: str,
    file_format: str,
    floor: str | None,
    view: list[list[float]] | None,
) -> Outcome:
    """Writes one figure to `downloads`. The map has the floor, layers and view of the page."""
    canvas = Figure(figsize=(9, 5.5), layout="constrained")
    ax = canvas.add_subplot()
    if which == "map":
        handles = _draw_map(ax, project, floor, view)
    elif comparison := read_comparison(project):
        rows, (title, xlabel, ylabel) = comparison["rows"], CHARTS[which]
        handles = [ax.plot(*r[which], color=r["colour"], label=r["label"])[0] for r in rows]
        ax.set(title=title, xlabel=xlabel, ylabel=ylabel, xlim=(0, None), ylim=(0, None))
        ax.grid(color="#e8ebf0")
    else:
        raise FieldError("which", "Compare some tracks first.")
    if handles:
        labels = [str(handle.get_label()) for handle in handles]
        canvas.legend(handles, labels, loc="outside lower center", ncols=min(len(handles), 4))
    save_figure(canvas, project.root / "downloads" / (name := f"{which}.{file_format}"))
    return Outcome(f"Saved {name}.", download=name)


def _draw_map(ax: Any, project: Project, floor: str | None, view: Any) -> list[Line2D]:
    state, handles = project.read(), []
    for item in state.of():
        shapes = shapes_of(project, item) if item.shown and item.bounds_deg else []
        shapes = [shape for shape in shapes if shows_on(shape.floor, floor)]
        for style in dict.fromkeys(shape.style for shape in shapes):
            _draw(ax, [shape for shape in shapes if shape.style == style], item.colour)
        if shapes and item.kind != "plan":
            look: Any = {"ls": ""} | mark if (mark := _MARKS.get(shapes[-1].style)) else {}
            handles.append(Line2D([], [], color=item.colour, label=item.label, **look))
    ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)", title=f"Floor {floor}" if floor else "")
    ax.autoscale_view()
    ax.ticklabel_format(useOffset=False, style="plain")
    if view:
        x_m, y_m = geometry.to_metres(state, np.array(view)[:, ::-1]).T
        ax.set(xlim=sorted(x_m), ylim=sorted(y_m))
    return handles


def _draw(ax: Any, shapes: list[Shape], colour: str) -> None:
    style, parts = shapes[0].style, shapely.get_parts([shape.geometry for shape in shapes])
    if style in _MARKS:
        ax.plot(*shapely.get_coordinates(parts).T, ls="", color=colour, zorder=4, **_MARKS[style])
    elif style == "line":
        for part in parts:
            ax.plot(*shapely.get_coordinates(part).T, color=colour, linewidth=1.4, zorder=3)
    else:
        paths = [patch_from_polygon(part).get_path() for part in parts]
        plan = {"facecolor": "#f7f8fa", "edgecolor": colour, "linewidth": 0.6, "zorder": 1}
        tint = {"facecolor": colour, "alpha": 0.15, "linewidth": 0, "zorder": 2}
        look: Any = plan if style == "plan" else tint
        ax.add_collection(PathCollection(paths, **look))
