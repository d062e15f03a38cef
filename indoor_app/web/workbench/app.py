"""The Dash application: its page, and the callbacks that keep the page in step with the project."""

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any

import dash
import flask
from dash import ALL, ClientsideFunction, Input, Output, State

from indoor_app.web.workbench import forms, layout, panels
from indoor_app.web.workbench.endpoints import endpoints
from indoor_app.web.workbench.project import Projects
from indoor_app.web.workbench.results import read_comparison
from indoor_app.web.workbench.worker import Job, Worker
from indoor_core.errors import InputError


def create_workbench(data_dir: Path, model_dir: Path | None) -> flask.Flask:
    """The WSGI app, with its files in `data_dir`/workbench. The server checks Host and token."""
    projects, worker = Projects(Path(data_dir, "workbench").resolve()), Worker()
    app = dash.Dash(
        __name__,
        title="Workbench · hytra-jax",
        update_title="",
        assets_folder=str(Path(__file__).with_name("assets")),
        external_stylesheets=["/static/base.css"],
        suppress_callback_exceptions=True,
        add_log_handler=False,
    )
    app.layout = functools.partial(layout.page, projects, worker, model_dir is not None)
    app.server.register_blueprint(endpoints(projects, worker, model_dir and model_dir.resolve()))
    app.server.before_request(_refuse_other_pages)
    _add_script_callbacks(app)
    _add_callbacks(app, projects, worker)
    return app.server


def _refuse_other_pages() -> None:
    """Dash would answer any mistyped address with the workbench."""
    if str(flask.request.url_rule) == "/<path:path>":
        flask.abort(404)


def _add_script_callbacks(app: dash.Dash) -> None:
    """These run in the browser; see assets/workbench.js."""
    every_field = State({"form": ALL, "field": ALL}, "value")
    callbacks: dict[str, list[Any]] = {
        "start": [Input("session", "data")],
        "run": [Input({"run": ALL}, "n_clicks"), every_field, State("map", "bounds")],
        "refreshed": [Input("drawn", "data")],
        "openProject": [Input("project", "value")],
        "addPoint": [Input("map", "clickData")],
    }
    for name, arguments in callbacks.items():
        function = ClientsideFunction("workbench", name)
        app.clientside_callback(function, *arguments, prevent_initial_call=name != "start")


def _add_callbacks(app: dash.Dash, projects: Projects, worker: Worker) -> None:
    @app.callback(
        Output("drawn", "data"),
        Input("view", "data"),
        State("session", "data"),
        State("drawn", "data"),
        State({"form": ALL, "field": ALL}, "value"),
        prevent_initial_call=True,
    )
    def refresh(view: Any, session: Any, drawn: Any, _: Any) -> dict[str, Any]:
        """Sends the parts of the page that have changed since `drawn`."""
        try:
            project = projects[session["project"]]
            state = project.read()
        except InputError as error:
            dash.set_props({"status": "remove"}, {"children": panels.notice(str(error), "bad")})
            return drawn | {"revision": view["revision"]}
        if not worker.jobs:
            worker.submit(Job("steps.warm_up", project, {}))
        parts = [*panels.parts(session["project"], state, read_comparison(project), view)]
        parts.append(("project", {"options": panels.project_options(projects)}))
        digests = {}
        for target, props in parts:
            key = f"{target} {list(props)}"
            digests[key] = hashlib.sha256(repr(props).encode()).hexdigest()[:8]
            if drawn["digests"].get(key) != digests[key]:
                dash.set_props(target, props)
        if view["fits"] != drawn["fits"] and (bounds := panels.focus(state, view.get("focus"))):
            options = {"padding": [28, 28], "animate": False, "maxZoom": 23}
            viewport = {"bounds": bounds, "transition": "fitBounds", "options": options}
            dash.set_props("map", {"viewport": viewport})
        for held in dash.ctx.states_list[-1]:
            fields = forms.FORMS[name].fields if (name := held["id"]["form"]) in forms.FORMS else ()
            for field in (f for f in fields if f.name == held["id"]["field"] and "item" in f.kind):
                value = forms.choose(field, state, held.get("value"), drawn["seen"])
                if value != held.get("value"):
                    dash.set_props(held["id"], {"value": value})
        seen = [item.id for item in state.of() if item.complete]
        return {
            "digests": digests,
            "seen": seen,
            "fits": view["fits"],
            "revision": view["revision"],
        }

    recording, waypoints, chosen = (
        {"form": "truth", "field": name} for name in ("recording", "waypoints", "chosen")
    )

    @app.callback(
        Output(waypoints, "value"),
        Input(recording, "value"),
        State("session", "data"),
        prevent_initial_call=True,
    )
    def pair_waypoints(item_id: str | None, session: Any) -> Any:
        """Choosing a recording chooses the waypoints that came with it."""
        with contextlib.suppress(InputError):
            state = projects[session["project"]].read()
            for item in state.of("waypoints"):
                if item.walk == state[item_id or ""].walk:
                    return item.id
        return dash.no_update

    @app.callback(
        Output(chosen, "options"),
        Output(chosen, "value"),
        Input(waypoints, "value"),
        State("session", "data"),
    )
    def list_waypoints(item_id: str | None, session: Any) -> tuple[list[Any], list[int]]:
        """All are ticked, unless the last ground truth from these waypoints used fewer."""
        try:
            state = projects[session["project"]].read()
            names = state[item_id or ""].rows
        except InputError:
            return [], []
        ends, last = (0, len(names) - 1), state.forms.get("truth", {})
        options = [{"label": s, "value": n, "disabled": n in ends} for n, s in enumerate(names)]
        ticked = last.get("chosen") if last.get("waypoints") == item_id else None
        return options, ticked or list(range(len(names)))
