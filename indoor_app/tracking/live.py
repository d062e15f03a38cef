"""How to start JAX for many small programs, such as the filter's."""

import os

import jax


def one_thread_a_program() -> None:
    """Starts JAX so that each program runs in its caller's thread. Call it before any array exists.

    Walks have a thread each already, and spreading their small programs costs more than it gains.
    """
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "NPROC" not in os.environ:
        os.environ["NPROC"] = "1"  # XLA sizes its pool by it, once.
        try:
            jax.devices()
        finally:
            del os.environ["NPROC"]
