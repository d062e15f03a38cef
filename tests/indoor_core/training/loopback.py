"""A --plugin that keeps the CPU collectives on loopback, for which JAX has no option."""

import functools

from jaxlib import _jax

_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)
