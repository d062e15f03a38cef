"""Tracing finds a network that cannot take the loop's switches, without compiling it."""

import functools

import jax
import numpy as np
import pytest
from flax import nnx

from configs import hytra_hf, odometry
from hytra_jax.data.augment import plain_batches
from hytra_jax.data.readers import survey_from_table
from hytra_jax.data.site import Site
from hytra_jax.models.registry import NETWORKS
from hytra_jax.training.losses import network_loss
from indoor_app.demo.simulated_site import DemoSite
from indoor_core import read_table
from indoor_core.nn import resnet
from indoor_core.training.devices import Pmap
from indoor_core.training.step import TrainingStep
from odometry_jax.models.networks import build_network
from odometry_jax.training.batches import Clips, Windows
from odometry_jax.training.losses import displacement_loss, velocity_loss


@pytest.fixture(autouse=True)
def shallow(monkeypatch):
    build = resnet.Trunk.__init__
    monkeypatch.setattr(resnet.Trunk, "__init__", lambda s, n, _, r: build(s, n, [1] * 4, r))


@pytest.fixture(scope="module")
def survey():
    return survey_from_table(read_table(DemoSite(3).survey(1, 1, 1).to_csv(index=False).encode()))


def check_step(build, loss, batch, options):
    """Under pmap, in bfloat16 and in two pieces, a step keeps the types of its state."""
    options.dtype, runner = "bfloat16", Pmap(2)

    def before_and_after():
        step = TrainingStep(build(), loss, options, 2, runner.axis)
        state = step.start()
        return state, *runner.compile(step, common=4)(state, batch, None, np.uint32(0), 0, 0.1)

    before, after, means = jax.tree.map(
        lambda leaf: (leaf.shape, leaf.dtype), jax.eval_shape(before_and_after)
    )
    assert before == after and means["loss"].total == ((), np.float32)


@pytest.mark.parametrize("variant", ["", "sao", "hytra_2_2", "transformer", "resnet34"])
def test_wifi_networks(survey, variant):
    config = hytra_hf.get_config(variant)
    config.batch_size, config.model.components = 4, min(config.model.components, 8)
    site = Site.of(survey, config.model)
    scans = survey.scans.known_to(site.vocabulary)
    batch = plain_batches(scans, site.targets(survey), site, config)(0)
    loss = functools.partial(network_loss, site=site, blur_cells=config.blur_cells)
    network = NETWORKS[config.model.network]
    check_step(lambda: network(config.model, site, nnx.Rngs(0)), loss, batch, config.optimizer)


@pytest.mark.parametrize("variant", ["smoke", "paper", "ronin"])
def test_odometry_networks(variant):
    config, features = odometry.get_config(variant), np.zeros((4, 200, 15), "f4")
    loss, batch = velocity_loss, Windows(features, np.zeros((4, 2), "f4"))
    if variant == "smoke":
        label = np.zeros((4, 3), "f4")
        loss, batch = (
            displacement_loss,
            Clips(features, label, features[:, :3, :2], label, label > 0),
        )
    check_step(lambda: build_network(config.model.to_dict()), loss, batch, config.optimizer)
