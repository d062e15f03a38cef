"""The names that configs and model folders know the velocity networks by."""

from collections.abc import Callable, Mapping
from typing import Any

from flax import nnx

from indoor_core.errors import InputError
from indoor_core.registry import Registry
from odometry_jax.config import NETWORK_DEFAULTS
from odometry_jax.models.base import VelocityNetwork
from odometry_jax.models.equivariant import EquivariantResNet
from odometry_jax.models.resnet18 import L5inResNet, RoninResNet

# An entry is called with `rngs` and the other fields of `config.model`.
NETWORKS: Registry[Callable[..., VelocityNetwork]] = Registry(
    "velocity network",
    {"equivariant": EquivariantResNet, "l5in": L5inResNet, "ronin": RoninResNet},
)


def build_network(options: Mapping[str, Any], seed: int = 0) -> VelocityNetwork:
    """The untrained network that `config.model` describes.

    A setting that `options` lacks takes its default, so stored models outlive new settings.
    """
    settings = dict(options)
    name = settings.pop("name")
    try:
        return NETWORKS[name](**NETWORK_DEFAULTS.get(name, {}) | settings, rngs=nnx.Rngs(seed))
    except TypeError as error:
        raise InputError(f"The settings do not suit the network {name}: {error}") from error
