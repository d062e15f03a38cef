"""Several processes that train one model. Each function also works in a process that is alone."""

import contextlib
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from indoor_core.errors import InputError

# A process that fails waits this long for the others before it takes them down with it.
_LEAVING_S = 20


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
    # It takes over SIGTERM, and a killed run resumes from its checkpoint anyway.
    jax.config.update("jax_enable_preemption_service", False)
    try:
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
    yield
    multihost_utils.sync_global_devices("end")


def is_alone() -> bool:
    """Whether there is no other process. Asking does not claim an accelerator."""
    return not jax.distributed.is_initialized() or jax.process_count() == 1


def is_first() -> bool:
    """Whether this is the process that writes the run's files."""
    return is_alone() or jax.process_index() == 0


def first_says(verdict: bool) -> bool:
    """The first process's verdict, once all have asked, so that all take one decision."""
    return verdict if is_alone() else bool(multihost_utils.broadcast_one_to_all(np.array(verdict)))
