"""Runs the steps in a process of their own, one at a time, so that the server stays quick."""

import contextlib
import dataclasses
import gc
import importlib
import logging
import multiprocessing
import os
import queue
import secrets
import shutil
import signal
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from indoor_app.web.workbench.outcome import Outcome
from indoor_app.web.workbench.project import Project
from indoor_core.errors import InputError

MAX_WAITING = 20
_REMEMBERED = 100
_log = logging.getLogger(__name__)
_pipe: Connection | None = None  # In the worker: its line to the server.


@dataclasses.dataclass
class Job:
    """One call of a step.

    Attributes:
        step: The module and function, such as `steps.run_fuse`.
        project: Its first argument.
        arguments: The others.
        form: Where on the page its outcome belongs.
        scratch: A folder to delete afterwards.
        stage: What it is doing now.
        share: How much of it is done, where that is known.
        outcome: Set at the end, just before `done`.
    """

    step: str
    project: Project
    arguments: dict[str, Any]
    form: str = ""
    scratch: Path | None = None
    stage: str = "Starting"
    share: float | None = None
    outcome: Outcome | None = None
    id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    began_s: float = dataclasses.field(default_factory=time.monotonic)
    done: threading.Event = dataclasses.field(default_factory=threading.Event)
    cancelled: bool = False


class Worker:
    """A queue of jobs. The process starts with the first, and again after a cancel or a crash."""

    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self._queue: queue.Queue[Job] = queue.Queue()
        self._lock = threading.Lock()
        self._child: tuple[BaseProcess, Connection] | None = None
        threading.Thread(target=self._dispatch, daemon=True).start()

    def submit(self, job: Job) -> Job:
        """Puts a job in the queue."""
        with self._lock:
            if self._queue.qsize() >= MAX_WAITING:
                raise InputError("Too much is waiting to be done. Try again in a moment.")
            self.jobs = dict([*self.jobs.items(), (job.id, job)][-_REMEMBERED:])
            self._queue.put(job)
        return job

    def unfinished(self, project: Project) -> list[Job]:
        """The project's jobs that run or wait."""
        return [j for j in self.jobs.values() if j.project == project and not j.done.is_set()]

    def _dispatch(self) -> None:
        while True:
            job = self._queue.get()
            job.outcome = self._run(job)
            if job.scratch:
                shutil.rmtree(job.scratch, ignore_errors=True)
            job.done.set()

    def _run(self, job: Job) -> Outcome:
        stopped = Outcome(error="Cancelled. Earlier work is kept.")
        if job.cancelled:
            return stopped
        if self._child is None or not self._child[0].is_alive():
            context = multiprocessing.get_context("spawn")  # JAX does not survive a fork.
            ours, theirs = context.Pipe()
            self._child = context.Process(target=_serve, args=(theirs,), daemon=True), ours
            self._child[0].start()
            theirs.close()
        process, pipe = self._child
        try:
            pipe.send((job.step, job.project, job.arguments))
            while not job.cancelled:
                if pipe.poll(0.1):
                    if isinstance(message := pipe.recv(), Outcome):
                        return message
                    job.stage, job.share = message
        except (EOFError, OSError):
            stopped = Outcome(
                error="The step crashed, perhaps out of memory. Earlier work is kept."
            )
        process.kill()
        process.join()
        return stopped


def report(stage: str, share: float | None = None) -> None:
    """Tells the page how far a step has come."""
    if _pipe is not None:
        _pipe.send((stage, share))


def run_step(step: str, project: Project, arguments: dict[str, Any]) -> Outcome:
    """Calls a step. Whatever goes wrong becomes a message, and leaves no files behind."""
    module, function = step.split(".")
    try:
        call = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        outcome = call(project, **arguments)
    except (InputError, OSError) as error:
        outcome = Outcome.failed(error)
        outcome = outcome._replace(error=outcome.error.replace(f"{project.root}/", ""))
    except Exception as error:
        _log.exception("The step %s failed.", step)
        outcome = Outcome(error=f"That failed ({type(error).__name__}); see the server's log.")
    with contextlib.suppress(InputError, OSError):  # The project may have been deleted.
        project.tidy()
    return outcome


def _serve(pipe: Connection) -> None:
    global _pipe
    _pipe = pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server.
    threading.Thread(target=_end_with_server, daemon=True).start()
    gc.set_threshold(200_000)  # Else collecting takes most of the time spent on a long track.
    if hasattr(os, "nice"):
        os.nice(5)
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send(run_step(*pipe.recv()))


def _end_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(0)
