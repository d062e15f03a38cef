"""What the page's script asks of the server: uploads, steps, their progress, layers and files."""

import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import RequestEntityTooLarge

from indoor_app.web.workbench import forms, unpacking
from indoor_app.web.workbench.outcome import Outcome
from indoor_app.web.workbench.project import Projects
from indoor_app.web.workbench.worker import Job, Worker
from indoor_core.errors import InputError

_POLL_S = 0.4
_FORM_BYTES = 1 << 20


def _body() -> dict[str, Any]:
    flask.request.max_content_length = _FORM_BYTES
    if not isinstance(body := flask.request.get_json(), dict):
        raise InputError("Send a JSON object.")
    return body


def _status(job: Job) -> dict[str, Any]:
    return {
        "job": job.id,
        "form": job.form,
        "stage": job.stage,
        "share": job.share,
        "seconds": round(time.monotonic() - job.began_s),
        "outcome": job.outcome._asdict() if job.outcome and job.done.is_set() else None,
    }


def endpoints(projects: Projects, worker: Worker, model_dir: Path | None) -> flask.Blueprint:
    """A user's mistake is an answer like any other: an outcome with an error."""
    api = flask.Blueprint("workbench", __name__, url_prefix="/workbench")
    incoming = projects.root / "incoming"
    shutil.rmtree(incoming, ignore_errors=True)

    @api.errorhandler(InputError)
    @api.errorhandler(OSError)
    def refuse(error: InputError | OSError) -> ResponseReturnValue:
        return {"outcome": Outcome.failed(error)._asdict()}

    @api.errorhandler(RequestEntityTooLarge)
    def too_large(_: RequestEntityTooLarge) -> ResponseReturnValue:
        limits = f"{unpacking.MAX_FILES:,} files and {unpacking.MAX_UPLOAD_BYTES >> 20} MiB"
        return {"outcome": Outcome(error=f"An upload may hold {limits}.")._asdict()}, 413

    @api.post("/projects")
    def switch() -> ResponseReturnValue:
        match _body():
            case {"open": str(project_id)}:
                projects.open(project_id)
            case {"delete": str(project_id)}:
                for job in worker.unfinished(projects[project_id]):
                    job.cancelled = True
                    job.done.wait(5)
                shutil.rmtree(projects[project_id].root)
            case _:
                projects.create()
        return {"project": projects.current()}

    @api.post("/<project_id>/upload/<kind>")
    def upload(project_id: str, kind: str) -> ResponseReturnValue:
        project, request = projects[project_id], flask.request
        if kind not in forms.UPLOADS:
            flask.abort(404)
        request.max_content_length, request.max_form_parts = (
            unpacking.MAX_UPLOAD_BYTES,
            unpacking.MAX_FILES,
        )
        incoming.mkdir(exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=incoming))
        try:
            (folder := scratch / "upload").mkdir()
            for file in request.files.getlist("files"):
                if path := unpacking.place(folder, file.filename or ""):
                    file.save(path)
            given = {"kind": kind, "folder": str(folder), "floor": request.args.get("floor", "")}
            job = Job("uploads.upload", project, given, f"upload-{kind}", scratch)
            return _status(worker.submit(job))
        except BaseException:
            shutil.rmtree(scratch)
            raise

    @api.post("/<project_id>/run/<name>")
    def run(project_id: str, name: str) -> ResponseReturnValue:
        project, values = projects[project_id], _body()
        if name in ("draw", "remove"):
            return _status(worker.submit(Job(f"editing.{name}", project, values, name)))
        form = forms.FORMS.get(name) or flask.abort(404)
        with project.edit() as state:
            arguments = forms.parse(form, values, state)
            typed = {field.name: values.get(field.name) for field in form.fields}
            state.forms[name] = typed | {"seen": [item.id for item in state.of()]}
        if name == "track" or arguments.get("method") == "model":
            if model_dir is None:
                raise InputError("Start the server with --model=DIR first.")
            arguments["model"] = str(model_dir)
        if name == "figure":
            arguments |= {"floor": values.get("floor"), "view": values.get("view")}
        return _status(worker.submit(Job(form.step, project, arguments, name)))

    @api.post("/<project_id>/show/<item_id>")
    def show(project_id: str, item_id: str) -> ResponseReturnValue:
        with projects[project_id].edit() as state:
            state[item_id].shown = bool(_body().get("shown"))
        return {"outcome": Outcome()._asdict()}

    @api.route("/jobs/<job_id>", methods=["GET", "DELETE"])
    def follow(job_id: str) -> ResponseReturnValue:
        if (job := worker.jobs.get(job_id)) is None:
            raise InputError("The server has restarted. Run that step again.")
        if flask.request.method == "DELETE":
            job.cancelled = True
        job.done.wait(_POLL_S)
        return _status(job)

    @api.get("/<project_id>/<any(views, downloads):folder>/<name>")
    def file(project_id: str, folder: str, name: str) -> ResponseReturnValue:
        root = projects[project_id].root / folder
        return flask.send_from_directory(root, name, as_attachment=folder == "downloads")

    return api
