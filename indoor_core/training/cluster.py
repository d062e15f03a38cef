"""Several processes that train one model. Each function also works in a process that is alone."""

import contextlib
import hashlib
import socket
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from indoor_core.errors import InputError
from indoor_core.training.devices import jax_option

Result = TypeVar("Result")
# A process that fails waits this long for the others before it takes them down with it.
_LEAVING_S = 20


def _try_listening(coordinator: str) -> None:
    """Where it cannot listen, JAX crashes."""
    host, _, port = coordinator.rpartition(":")
    try:
        family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port))  # IPv4 comes first.
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise InputError(
            f"Process 0 cannot listen at {coordinator}: {error.strerror}. Give its own address"
            " and a free port."
        ) from None


@contextlib.contextmanager
def joined(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> Iterator[None]:
    """Joins the other processes, before any other use of JAX, and leaves when all have ended.

    Args:
        coordinator: HOST:PORT of process 0, which listens there and nowhere else. With None, JAX
            asks Slurm, Open MPI, Kubernetes or the cloud's metadata server for all three.
        processes: How many there are.
        process_id: This one's number, from 0.
    """
    if coordinator is not None:
        if not coordinator.rpartition(":")[2].isdigit():
            raise InputError(f"The coordinator must be HOST:PORT, not {coordinator!r}.")
        if processes is None or process_id is None or not 0 <= process_id < processes:
            raise InputError("Give --processes=N and a --process_id from 0 to N - 1.")
        if process_id == 0:
            _try_listening(coordinator)
    try:
        # That service takes over SIGTERM, and a killed run resumes from its checkpoint anyway.
        with jax_option("jax_enable_preemption_service", False):
            jax.distributed.initialize(
                coordinator,
                processes,
                process_id,
                cluster_detection_method="deactivate" if coordinator else None,
                coordinator_bind_address=coordinator,
                shutdown_timeout_seconds=_LEAVING_S,
            )
    except ValueError as error:
        raise InputError(f"No cluster was found ({error}) Give --coordinator.") from None
    _gather(True)  # JAX connects at the first exchange, and gives up on a host that is late for it.
    yield
    multihost_utils.sync_global_devices("end")


def is_alone() -> bool:
    """Whether there is no other process. Asking does not claim an accelerator."""
    return not jax.distributed.is_initialized() or jax.process_count() == 1


def is_first() -> bool:
    """Whether this is the process that writes the run's files."""
    return is_alone() or jax.process_index() == 0


def _gather(value: np.ndarray | bool) -> np.ndarray:
    """A row for each process, once all have asked."""
    return np.array([value]) if is_alone() else multihost_utils.process_allgather(np.array(value))


def broadcast(decision: bool) -> bool:
    """The first process's decision, so that all take the same."""
    return bool(_gather(decision)[0])


def unlike_first(text: str) -> list[int]:
    """The processes whose text is not the first's."""
    digests = _gather(np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8))
    return np.flatnonzero((digests != digests[0]).any(axis=1)).tolist()


@contextlib.contextmanager
def all_or_none() -> Iterator[None]:
    """If the block fails in one process, all raise. Otherwise JAX would abort them, much later.

    The block must not itself wait for another process.
    """
    try:
        yield
    except Exception:
        _gather(True)
        raise
    if (failed := _gather(False)).any():
        raise InputError(f"Process {failed.argmax()} failed. Its message says why.")


def on_first(work: Callable[[], Result]) -> Result | None:
    """Runs `work` in the first process while the others wait. If it fails, all raise."""
    with all_or_none():
        return work() if is_first() else None
