"""The parts of the page that follow the project: progress, messages, layers and the map."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import dash_leaflet as dl
from dash import html

from indoor_app.web.workbench import forms, scoreboard
from indoor_app.web.workbench.project import Projects
from indoor_app.web.workbench.state import KINDS, SITE_DEG, Item, State
from indoor_app.web.workbench.wording import counted

STEPS = {
    "data": "Data",
    "truth": "Ground truth",
    "simulate": "Simulate 5G",
    "fuse": "Odometry and fusion",
    "compare": "Compare",
    "export": "Export",
}
LAYER_SCRIPTS: Any = {
    name: {"variable": f"dash_clientside.workbench.{name}"}
    for name in ("style", "filter", "pointToLayer", "onEachFeature")
}
_STREET_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_NEXT = {"truth": "simulate", "walk": "simulate", "simulate": "fuse", "fuse": "compare"}
_NEXT |= {"track": "compare", "compare": "export"}
_LEAST_VIEW_DEG = 5e-5
Comparison = dict[str, Any] | None


def button(
    text: Any, action: str, value: str = "", look: str = "button small", **more: Any
) -> html.Button:
    """A button whose click goes to the script's action of that name."""
    more |= {"data-action": action, "data-value": value}
    return html.Button(text, className=look, **more)


def notice(text: Any, tone: str) -> html.Div:
    """A message, `good` or `bad`."""
    return html.Div(text, className=f"notice {tone}")


def item_options(field: forms.Field, state: State) -> Any:
    """What a list of items offers."""
    return [{"label": item.label, "value": item.id} for item in forms.offered(field, state)]


def project_options(projects: Projects) -> Any:
    """What the list of projects offers."""
    return [{"label": name, "value": key} for key, name in projects.names().items()]


def progress(state: State, comparison: Comparison) -> dict[str, str]:
    """A few words on each step that has been done, and nothing for the others."""
    counts = {
        "data": (sum(not item.inputs for item in state.of()), "item"),
        "truth": (len(state.of("truth")), "track"),
        "simulate": (len(state.of("fixes")), "set"),
        "fuse": (len(state.of("fused", "tracked")), "track"),
        "compare": (len(comparison["rows"]) if comparison else 0, "track"),
        "export": (0, "zip"),
    }
    return {step: counted(count, noun) if count else "" for step, (count, noun) in counts.items()}


def focus(state: State, item_id: str | None = None) -> list[list[float]] | None:
    """The bounds of one item or of `all`. Unasked, a short walk in a large plan fills the map."""
    shown = [item for item in state.of() if item.shown]
    if item_id not in (None, "all"):
        return _bounds([item for item in state.of() if item.id == item_id])
    whole, walks = _bounds(shown), _bounds([item for item in shown if item.span_s])
    if whole and walks and not item_id and shown[-1].kind != "plan":
        return walks if math.dist(*walks) < math.dist(*whole) / 4 else whole
    return whole


def _bounds(items: list[Item]) -> list[list[float]] | None:
    """Of the newest item together with those near it."""
    if not (boxes := [item.bounds_deg for item in items if item.bounds_deg]):
        return None
    small = [box for box in boxes if max(box[2] - box[0], box[3] - box[1]) < SITE_DEG]
    newest = (small or boxes)[-1]  # The map of a whole city is no place to zoom to.
    near = [b for b in small if max(abs(b[0] - newest[0]), abs(b[1] - newest[1])) < SITE_DEG]
    south, west, north, east = zip(*near or [newest], strict=True)
    margin = max(_LEAST_VIEW_DEG - (max(north) - min(south)), 0) / 2
    return [[min(south) - margin, min(west)], [max(north) + margin, max(east)]]


def parts(
    project_id: str, state: State, comparison: Comparison, view: Mapping[str, Any]
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each component that depends on the project or on the view, with its properties."""
    for step, summary in progress(state, comparison).items():
        yield {"summary": step}, {"children": summary}
        yield {"number": step}, {"className": "number done" if summary else "number"}
    for name, form in forms.FORMS.items():
        for field in (field for field in form.fields if "item" in field.kind):
            yield {"form": name, "field": field.name}, {"options": item_options(field, state)}
    yield {"form": "settings", "field": "name"}, {"value": state.name}
    yield {"form": "settings", "field": "crs"}, {"value": state.crs or ""}
    for name, outcome in view["outcomes"].items():
        is_data = name == "example" or name.startswith("upload")
        yield from _messages(name, outcome, _after_data(state) if is_data else _NEXT.get(name))
    yield from _map_parts(project_id, state, view)
    empty = html.P("What you load and make is listed here.", className="muted")
    yield "layers", {"children": [_layer(item) for item in reversed(state.of())] or empty}
    yield "results", {"children": scoreboard.results(comparison)}


def _map_parts(
    project_id: str, state: State, view: Mapping[str, Any]
) -> Iterator[tuple[Any, dict[str, Any]]]:
    floor = _floor(state, view.get("floor"))
    pressed: Any = [{"aria-pressed": str(each == floor).lower()} for each in state.floors]
    floors = [button(f, "floor", f, **p) for f, p in zip(state.floors, pressed, strict=True)]
    title = [html.Span("Floor", className="muted")] if floors else []
    yield "floors", {"children": title + floors[::-1]}
    yield "welcome", {"hidden": bool(state.of())}
    street = bool(view.get("street") and state.crs)
    hint = "from openstreetmap.org" if state.crs else "needs a projection"
    yield "street", {"children": _street(street, hint, bool(state.crs))}
    tiles = dl.TileLayer(url=_STREET_TILES, maxNativeZoom=19, maxZoom=25)
    credit = html.A("© OpenStreetMap contributors", href="https://www.openstreetmap.org/copyright")
    yield "tiles", {"children": [tiles] if street else []}
    yield "credit", {"children": [credit] if street else []}
    shapes = [
        dl.GeoJSON(
            id=f"layer-{item.id}",
            url=f"/workbench/{project_id}/views/{item.id}.json?at={item.bounds_deg[0]}",
            hideout={"floor": floor, "colour": item.colour, "kind": item.kind, "street": street},
            **LAYER_SCRIPTS,
        )
        for item in state.of()
        if item.shown and item.bounds_deg and (not item.floors or floor in item.floors)
    ]
    yield "shapes", {"children": shapes}


def _floor(state: State, wanted: str | None) -> str | None:
    """Unless one was chosen, the floor of the newest thing that was walked, or else the lowest."""
    if wanted in state.floors:
        return wanted
    walked = [item.floors for item in state.of() if item.floors and item.kind != "plan"]
    return next((floor for floor in state.floors if not walked or floor in walked[-1]), None)


def _after_data(state: State) -> str | None:
    """The first step that what has been loaded is enough for."""
    kinds = {item.kind for item in state.of() if item.complete}
    needs = {"truth": {"recording", "waypoints"}, "compare": {"truth", "track"}}
    needs |= {"fuse": {"fixes"}, "simulate": {"truth"}}
    return next((step for step in needs if needs[step] <= kinds), None)


def _messages(
    name: str, outcome: Mapping[str, Any], step: str | None
) -> Iterator[tuple[Any, dict[str, Any]]]:
    message, error, beside = (outcome.get(key) for key in ("message", "error", "field"))
    fields = [field.name for field in forms.FORMS[name].fields] if name in forms.FORMS else []
    for field in fields:
        yield {"error": name, "of": field}, {"children": error if field == beside else ""}
    notices = []
    if message:
        content: list[Any] = [html.Span(message)]
        if outcome.get("notes"):
            content.append(html.Span(outcome["notes"], className="muted"))
        if step:
            content.append(button(f"Next: {STEPS[step]} →", "step", step))
        notices.append(notice(content, "good"))
    if error and beside not in fields:
        notices.append(notice(error, "bad"))
    yield {"status": name}, {"children": notices}


def _layer(item: Item) -> html.Div:
    swatch = html.Span(className=f"swatch {item.kind}", style={"color": item.colour})
    shown: Any = {"aria-pressed": str(item.shown).lower(), "aria-label": f"Show {item.label}"}
    remove: Any = {"aria-label": f"Remove {item.label}", "title": "Remove"}
    kind = "" if item.label.startswith(KINDS[item.kind]) else f"{KINDS[item.kind]} · "
    text = [html.B(item.label), html.Span(kind + item.detail, className="muted")]
    drawn = item.bounds_deg is not None
    return html.Div(
        [
            button(
                swatch, "show", item.id, "eye", disabled=not drawn, title="Show or hide", **shown
            ),
            button(text, "fit", item.id, "name", title=f"{item.label}\n{item.notes}".strip()),
            button("\N{MULTIPLICATION SIGN}", "remove", item.id, "remove", **remove),
        ],
        className="layer",
    )


def _street(shown: bool, hint: str, possible: bool) -> html.Div:
    marks: Any = {"aria-pressed": str(shown).lower(), "aria-label": "Show the street map"}
    marks["disabled"] = not possible
    eye = button(html.Span(className="swatch street"), "street", "", "eye", **marks)
    text = [html.B("Street map"), html.Span(hint, className="muted")]
    return html.Div([eye, html.Div(text, className="name")], className="layer")
