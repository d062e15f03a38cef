import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from indoor_core import InputError, Recording, Track, evaluate_tracks
from indoor_core.simulators.five_g import Network, simulate_fixes
from odometry_jax import Motion, default_config, train_odometer
from odometry_jax.config import window_config
from odometry_jax.imu import attitude
from odometry_jax.imu.features import segments_of
from odometry_jax.labels import headings
from odometry_jax.labels.displacements import DisplacementPairs, labels_of
from odometry_jax.training.batches import Clips, ClipSampler, WindowSampler
from odometry_jax.training.losses import displacement_loss
from odometry_jax.training.metrics import compare, summarise
from odometry_jax.training.train import hold_out
from odometry_jax.training.walks import prepare_walks


def on_map(track, angle_rad):
    """The track in a turned frame with a far-off origin."""
    place = track.xy_m @ (1, 1j) * np.exp(1j * angle_rad) + (5e5 + 6e6j)
    return dataclasses.replace(track, xy_m=np.c_[place.real, place.imag])


def surveyed(walk, angle_rad, every=250):
    waypoints = on_map(walk.truth.take(slice(None, None, every)), angle_rad)
    return Recording(walk.name, walk.imu, waypoints=waypoints)


def tiny_config(**settings):
    config = default_config()
    config.model.update(scalars=8, vectors=4, dilations=(1,), members=1)
    config.update({"steps": 150, "batch_size": 4, "clip_s": 10.0} | settings)
    config.optimizer.update(reports=1, learning_rate=0.02)
    return config


@pytest.mark.parametrize("kind", ["truth", "waypoints", "fixes"])
def test_each_kind_of_label_teaches_a_network_to_walk(make_walk, kind):
    walks = [make_walk(30, seed) for seed in range(12)]
    labelled = {
        "truth": lambda w: w,
        "waypoints": lambda w: surveyed(w, 2.0),
        "fixes": lambda w: Recording(
            w.name, w.imu, fixes=on_map(simulate_fixes(w.truth, Network()), 2.0)
        ),
    }[kind]
    recordings = [*map(labelled, walks), Recording("empty")]
    for recording in recordings[:12] if kind == "waypoints" else ():
        recording.waypoints.xy_m[3] += 500  # Mistyped, and so left out.
    odometer = train_odometer(recordings, tiny_config())
    new = make_walk(60, seed=50)
    truth = new.truth if kind == "truth" else on_map(new.truth, 2.0)
    assert evaluate_tracks(odometer.track(new), truth, window_s=10)["rte"] < 2.5  # Of about 9 m.
    assert (odometer.heading_offset_rad is None) == (kind == "truth")


def test_fine_tuning_starts_from_the_earlier_weights(make_walk, tmp_path):
    walks = [surveyed(make_walk(30, seed), 0.0) for seed in range(12)]
    first = train_odometer(walks, tiny_config())
    first.save(tmp_path)
    # A single walk: its last waypoints are held out.
    config = tiny_config(init_from=str(tmp_path), steps=1, holdout_share=0.2)
    config.optimizer.learning_rate = 1e-5
    second = train_odometer(walks[:1], config)
    lengths = [np.hypot(*np.diff(o.track(walks[5]).xy_m, axis=0).T).sum() for o in (first, second)]
    assert lengths[1] == pytest.approx(lengths[0], rel=0.01)
    assert len(second.familiar) >= len(first.familiar)
    other = window_config("ronin")
    other.init_from = str(tmp_path)
    with pytest.raises(InputError, match="holds the network equivariant"):
        train_odometer(walks, other)


def test_walks_without_usable_labels_are_refused(make_walk):
    walk = make_walk(10)
    with pytest.raises(InputError, match="No recording has both"):
        train_odometer([Recording("bare", walk.imu)])
    late = Track(np.arange(9.0) + 1e3, np.zeros((9, 2)))
    with pytest.raises(InputError, match="share a clock"):
        train_odometer([Recording("late", walk.imu, waypoints=late)], tiny_config())


def test_people_are_held_out_whole_and_the_main_walker_never():
    people = dict(enumerate(["main"] * 12 + ["a", "b", "c", "d"] * 2))
    held = hold_out(people, 0.2)
    assert len(held) == 4 and len({people[i] for i in held}) == 2
    assert len(hold_out(people, 0.9)) == 8 and not hold_out(people, 0)


@pytest.mark.parametrize("placement", ["hand", "pocket"])
def test_phones_with_their_own_worlds_are_each_turned_to_the_map(make_walk, placement):
    walks = [make_walk(30, seed, placement=placement) for seed in range(3)]
    angles = [0.0, 2.0, -2.0]
    prepared = prepare_walks(list(map(surveyed, walks, angles)), [1] * 3, 50, "auto", "auto")
    assert not prepared.sharing
    for walk, angle, got in zip(walks, angles, prepared.walks, strict=True):
        before, after = (f[:, :2] @ (1, 1j) for f in (segments_of(walk, 50)[0][1], got.features))
        assert np.angle(np.vdot(before, after)) == pytest.approx(angle, abs=0.3)


def test_a_drifting_heading_is_found_from_truth_alone(make_walk, edit):
    walk = make_walk(200)
    drift_rad = 2 + walk.imu.time_s / 300
    drifting = edit(walk, attitude_wxyz=attitude.turn_heading(walk.truth_attitude_wxyz, -drift_rad))
    found_rad = headings.heading_from_truth(segments_of(drifting, 50)[0][1], 0, 50, walk.truth)
    assert np.abs(found_rad - drift_rad[1:]).mean() < 0.1


class Steady:
    """Stands in for a network: 1 m/s along x."""

    rate_hz, stride, step_s, window = 50, 5, 0.1, 50

    def per_member(self, features):
        shape = 1, len(features), features.shape[1] // 5
        return Motion(
            jnp.zeros((*shape, 2)).at[..., 0].set(1), jnp.ones((*shape, 1, 1)) * jnp.eye(2)
        )


def test_the_loss_sums_velocities_between_label_times_and_ignores_padding():
    label_s = np.float32([[0.25, 4.0, 0.0]])
    xy_m = np.float32([[[7, 0], [10.75, 2], [99, 99]]])
    clips = Clips(np.zeros((1, 250, 15)), label_s, xy_m, 0 * label_s, label_s > 0)
    assert displacement_loss(Steady(), clips, jax.random.key(0))[1]["error_m"] == pytest.approx(2)


def test_clips_stretch_to_hold_far_apart_waypoints_and_depend_on_the_step_alone(make_walk):
    walks = prepare_walks([surveyed(make_walk(240), 0, every=3000)], [1], 50, "auto", "auto").walks
    sample = ClipSampler(walks, Steady(), default_config())
    assert all((sample(step).labelled.sum(axis=1) >= 2).all() for step in range(5))
    np.testing.assert_array_equal(sample(3).features, sample(3).features)


def test_windows_and_their_targets_turn_together(make_walk):
    walks = prepare_walks([make_walk(60)], [1], 50, "auto", "auto").walks
    features, velocity_mps = WindowSampler(walks, Steady(), window_config("ronin"))(0)
    forward = (features[..., 7] + 1j * features[..., 10]).mean(axis=1)
    velocity = velocity_mps @ (1, 1j)
    assert np.median(np.abs(np.angle(velocity / forward))) < 0.1
    assert abs(velocity.mean()) < 0.25 * np.abs(velocity).mean()


def test_scores_agree_with_a_hand_calculation():
    time_s = np.arange(21.0)
    odometry = Track(
        time_s, np.c_[0 * time_s, 1.1 * time_s], step_cov_m2=np.tile(np.eye(2), (21, 1, 1))
    )
    truth = Track(time_s, np.c_[time_s + 7, 0 * time_s]).take(slice(None, None, 10))
    labels = labels_of(Recording("walk", waypoints=truth))
    scores = summarise([compare(odometry, labels, fit_heading=True)])
    got = [scores[key] for key in ("leg", "dead_reckoned", "rte", "coverage95")]
    assert got == pytest.approx([1, 1.5, 1, 1])
    assert summarise([compare(odometry, labels, False)])["leg"] == pytest.approx(np.hypot(10, 11))


def test_the_needed_scale_puts_each_error_on_the_edge_of_its_region():
    rng = np.random.default_rng(0)
    root, error_m = rng.normal(size=(50, 2, 2)), rng.normal(0, 2, (50, 2)) @ (1, 1j)
    moves = DisplacementPairs(error_m, 0 * error_m, root @ root.mT, rng.uniform(0, 1, 50))
    scale = moves.needed_scales()
    scaled = moves._replace(estimate_cov_m2=scale[:, None, None] * moves.estimate_cov_m2)
    squared, edge = scaled.squared_distances(), -2 * np.log(0.05)
    assert 10 < np.count_nonzero(scale) < 50 and (squared[scale == 0] < edge).all()
    np.testing.assert_allclose(squared[scale > 0], edge)
