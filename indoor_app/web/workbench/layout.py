"""The parts of the page that stay: the steps with their forms, and the frame of the map."""

import itertools
from typing import Any

import dash_leaflet as dl
from dash import dcc, html

from indoor_app.web import topbar
from indoor_app.web.workbench import forms, panels, unpacking
from indoor_app.web.workbench.forms import FORMS, Field
from indoor_app.web.workbench.panels import STEPS, button
from indoor_app.web.workbench.project import Projects
from indoor_app.web.workbench.results import read_comparison
from indoor_app.web.workbench.state import State
from indoor_app.web.workbench.worker import Worker

_LOST = "The server does not answer. Finished steps are saved: start it again to carry on."
_TOOLS = ("antennas", "waypoints", "line", "polygon", "markers")
_PANES = ("plan", "band", "area", "dots", "line", "pin", "antenna")  # From the bottom up.


def page(projects: Projects, worker: Worker, has_model: bool) -> html.Div:
    """The page of the project that was opened last, with its first unfinished step open."""
    project = projects[project_id := projects.current()]
    state = project.read()
    done = panels.progress(state, read_comparison(project))
    first = next(step for step in STEPS if not done[step])
    session = {"project": project_id, "most_bytes": unpacking.MAX_UPLOAD_BYTES}
    jobs = [[job.id, job.form] for job in worker.unfinished(project) if job.form]
    seen = [item.id for item in state.of() if item.complete]
    bodies = _bodies(state, has_model)
    current: Any = {"aria-current": "page"}
    links = [
        html.A(k, href=url, **current if url == "/" else {}) for k, url in topbar.LINKS.items()
    ]
    steps = [_step(n, step, bodies[step], step == first) for n, step in enumerate(STEPS, 1)]
    side = [_projects(projects, project_id, state), html.Section(steps, className="card steps")]
    layers = [html.H2("Layers"), _status("remove"), html.Div(id="layers")]
    layers += [html.Div(id="street")]
    return html.Div(
        [
            dcc.Store(id="session", data=session | {"jobs": jobs}),
            dcc.Store(id="view"),
            dcc.Store(id="drawn", data={"digests": {}, "seen": seen, "fits": None}),
            html.Header(
                [html.A(topbar.BRAND, href="/", className="brand"), html.Nav(links)],
                className="topbar",
            ),
            html.Main(
                [
                    html.Div(side, className="side"),
                    _map(),
                    html.Section(layers, className="card layers"),
                    html.Section(id="results", className="card results"),
                ],
                className="bench",
            ),
            html.Div(
                [html.Span(id="stage"), html.Progress(id="share"), button("Cancel", "cancel")],
                id="progress",
                role="status",
                hidden=True,
            ),
            html.Div(_LOST, id="lost", role="alert", hidden=True),
        ]
    )


def _projects(projects: Projects, project_id: str, state: State) -> html.Section:
    options = panels.project_options(projects)
    choice = dcc.Dropdown(options, project_id, id="project", clearable=False, searchable=False)
    settings = _form("settings", state, {"name": state.name, "crs": state.crs}, primary=False)
    return html.Section(
        [
            html.Div([html.Div(choice, className="grow"), button("New", "new")], className="row"),
            _fold("Name and projection", settings, button("Delete this project", "delete")),
        ],
        className="card project",
    )


def _bodies(state: State, has_model: bool) -> dict[str, list[Any]]:
    def form(name: str, primary: bool = True) -> html.Div:
        return _form(name, state, state.forms.get(name, {}), primary=primary, has_model=has_model)

    def note(text: str) -> html.P:
        return html.P(text, className="muted")

    floor = dcc.Input(id="upload-floor", placeholder="from the file's name", maxLength=20)
    tracking = note("Start the server with --model=DIR to track with WiFi, IMU and floor plan.")
    return {
        "data": [
            _status("example"),
            *(_upload(kind) for kind in forms.UPLOADS),
            _fold("Floor of the next plan", floor),
        ],
        "truth": [
            note("Bends the walk's dead reckoning through its waypoints."),
            form("truth"),
            _fold(
                "Or walk a drawn line", button("Draw a line", "tool", "line"), form("walk", False)
            ),
        ],
        "simulate": [
            note("Noisy fixes along a ground truth. Errors and spells may be ranges, such as 1:3."),
            form("simulate"),
        ],
        "fuse": [
            html.H3("Odometry from the IMU"),
            form("odometry"),
            html.H3("Kalman fusion of fixes and odometry"),
            form("fuse"),
            html.H3("Tracking with the served model"),
            form("track", False) if has_model else tracking,
        ],
        "compare": [form("compare")],
        "export": [
            note("All files, in the L5IN+ web app's formats too, with their settings and seeds."),
            form("export"),
            form("figure", False),
        ],
    }


def _step(number: int, step: str, body: list[Any], is_open: bool) -> html.Details:
    summary = [
        html.Span(number, id={"number": step}, className="number"),
        html.H2(STEPS[step]),
        html.Span(id={"summary": step}, className="muted"),
    ]
    children = [html.Summary(summary), html.Div(body, className="body")]
    return html.Details(children, id=f"step-{step}", className="step", open=is_open)


def _fold(title: str, *children: Any) -> html.Details:
    return html.Details(
        [html.Summary(title), html.Div(children, className="body")], className="fold"
    )


def _status(form: str) -> html.Div:
    return html.Div(id={"status": form}, className="status", role="status")


def _upload(kind: str) -> html.Div:
    label, hint = forms.UPLOADS[kind]
    zone = button([html.B(label), html.Span(hint, className="muted")], "upload", kind, "drop")
    return html.Div([zone, _status(f"upload-{kind}")], id=f"upload-{kind}")


def _form(
    form: str, state: State, values: dict[str, Any], *, primary: bool, has_model: bool = False
) -> html.Div:
    children: list[Any] = []
    for group, fields in itertools.groupby(FORMS[form].fields, lambda field: field.group):
        controls = [_field(form, field, state, values, has_model) for field in fields]
        grid = html.Div(controls, className="fields")
        children.append(_fold(group, grid) if group else grid)
    look = "button primary" if primary else "button"
    run = html.Button(FORMS[form].button, id={"run": form}, className=look)
    if form == "simulate":
        children.insert(1, button("Place antennas on the map", "tool", "antennas"))
    return html.Div([*children, run, _status(form)], id=f"form-{form}", className="form")


def _field(form: str, field: Field, state: State, values: dict[str, Any], model: bool) -> html.Div:
    key, value = {"form": form, "field": field.name}, values.get(field.name, field.default)
    label, wide = field.label, field.kind in ("flag", "rows", "item", "items", "choice")
    control: Any
    if field.kind == "flag":
        control, label = dcc.Checklist({"on": label}, ["on"] if value else [], id=key), ""
    elif field.kind == "rows":
        control = dcc.Checklist([], [], id=key, className="ticks")
    elif field.kind == "choice":
        options = {k: text for k, text in field.options.items() if model or k != "model"}
        value = value if value in options else field.default
        control = dcc.Dropdown(options, value, id=key, clearable=False, searchable=False)
    elif "item" in field.kind:
        control = dcc.Dropdown(
            panels.item_options(field, state),
            forms.choose(field, state, values.get(field.name), values.get("seen", [])),
            id=key,
            multi=field.kind == "items",
            clearable=bool(field.empty),
            searchable=False,
            placeholder=field.empty or "nothing yet",
        )
    else:
        control = dcc.Input(value or "", id=key, placeholder=field.empty, maxLength=80)
    labelled = control if not label else html.Label([html.Span(label), control], className="field")
    error = html.Div(id={"error": form, "of": field.name}, className="error", role="alert")
    return html.Div([labelled, error], id=f"{form}-{field.name}", className="wide" if wide else "")


def _map() -> html.Section:
    tools = [button(tool.capitalize(), "tool", tool) for tool in _TOOLS]
    choices = [button("Undo", "undo"), button("Cancel", "tool", "")]
    drawing = [html.Span(id="hint", className="grow"), *choices]
    drawing += [button("Done", "done", look="button small primary")]
    welcome = [
        html.H1("From a walk to its error in metres"),
        html.P("Make a ground truth, simulate 5G along it, fuse that with the IMU, and compare."),
        html.Button("Load the example", id={"run": "example"}, className="button primary"),
        html.P("Or add your own files in step 1.", className="muted"),
    ]
    panes = [dl.Pane(name=name, style={"zIndex": 401 + n}) for n, name in enumerate(_PANES)]
    groups = [dl.LayerGroup(id=name) for name in ("tiles", "shapes")]
    draft = dl.GeoJSON(id="draft", interactive=False, **panels.LAYER_SCRIPTS)
    leaflet = dl.Map(
        [*panes, *groups, draft, dl.ScaleControl(position="bottomleft", imperial=False)],
        id="map",
        center=[0, 0],
        zoom=21,
        maxZoom=25,
        zoomSnap=0.1,
        doubleClickZoom=False,
        attributionControl=False,
    )
    return html.Section(
        [
            html.Div(
                [
                    html.Div([html.Span("Draw", className="muted"), *tools], className="row tools"),
                    html.Div(drawing, className="row drawing"),
                    button("Fit", "fit", "all"),
                ],
                className="row toolbar",
            ),
            html.Div(
                [
                    leaflet,
                    _status("draw"),
                    html.Div(id="floors"),
                    html.Div(id="credit"),
                    html.Div(welcome, id="welcome", hidden=True),
                ],
                className="frame",
            ),
        ],
        className="card map",
    )
