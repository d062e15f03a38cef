"""An hour of 200 Hz IMU through attitude and network, beside `ahrs` and PyTorch.

Run: python benchmarks/odometry_speed.py [--minutes=60]   (needs the `benchmarks` extra)

Each figure is one run. Ours include compilation where the row says so. The published networks have
untrained weights on both sides, which does not change their speed.
"""

import argparse
import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch_device
from ahrs.filters import Madgwick
from runs import markdown
from scipy.spatial.transform import Rotation
from torch import nn

from indoor_core import Imu, Recording
from indoor_core.simulators.gait import random_path, simulate_walk
from indoor_core.training.loop import count_parameters
from odometry_jax import Odometer, madgwick
from odometry_jax.imu.features import segments_of
from odometry_jax.models.networks import build_network

RATE_HZ, WINDOW, STRIDE = 200, 200, 10
_PAPER_MINUTES = 3


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv1d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm1d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = _conv(inputs, outputs, 3, stride), _conv(outputs, outputs, 3)
        self.path = nn.Sequential(first, nn.ReLU(inplace=True), second)
        self.shortcut = _conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.path(x).add_(self.shortcut(x)).relu_()


def torch_network(name: str) -> nn.Module:
    """The "ronin" or the "l5in" layout, checked against ours by its size."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    trunk = [_conv(6, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool1d(3, 2, 1)]
    trunk += map(_Block, widths, widths[1:])
    if name == "ronin":
        head = [_conv(512, 128, 1), nn.Flatten(), nn.Linear(896, 512), nn.ReLU()]
    else:
        head = [nn.AdaptiveAvgPool1d(1), nn.Flatten()]
    network = nn.Sequential(*trunk, *head, nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 2))
    size = sum(weights.numel() for weights in network.parameters())
    assert size == count_parameters(_untrained(name).network)
    return network.eval()


def _untrained(name: str) -> Odometer:
    model = {"name": name, "window": WINDOW, "stride": STRIDE}
    network = build_network(model)
    network.eval()
    return Odometer(network, model)


def peer_features(imu: Imu) -> np.ndarray:
    """Gyroscope and accelerometer in the navigation frame, by `ahrs`."""
    wxyz = Madgwick(gyr=imu.gyro_radps, acc=imu.acc_mps2, frequency=float(RATE_HZ)).Q
    turn = Rotation.from_quat(wxyz, scalar_first=True)
    return np.c_[turn.apply(imu.gyro_radps), turn.apply(imu.acc_mps2)].astype("f4")


@torch.inference_mode()
def peer_track(network: nn.Module, features: np.ndarray) -> torch.Tensor:
    """The summed velocities of all the windows."""
    windows = torch.as_tensor(features).unfold(0, WINDOW, STRIDE)
    return torch.cat([network(batch) for batch in windows.split(128)]).cumsum(0) * STRIDE / RATE_HZ


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    start_s = time.perf_counter()
    result = work()
    torch_device.wait()
    return time.perf_counter() - start_s, result


def _walk(minutes: float) -> Recording:
    imu = simulate_walk(*random_path(60 * minutes), rate_hz=RATE_HZ).imu
    assert imu is not None
    return Recording("walk", dataclasses.replace(imu, mag_ut=None, attitude_wxyz=None))


def main() -> None:
    """Prints each comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    walk, odometer = _walk(parser.parse_args().minutes), Odometer.load()
    imu = walk.imu
    assert imu is not None

    cold_s, _ = timed(lambda: odometer.track(walk))
    warm_s, _ = timed(lambda: odometer.track(walk))
    features_s, _ = timed(lambda: segments_of(walk, odometer.network.rate_hz))
    arguments = imu.acc_mps2, imu.gyro_radps, 1 / RATE_HZ, np.array([1.0, 0, 0, 0])
    filter_s = min(timed(lambda: np.asarray(madgwick(*arguments)))[0] for _ in range(2))
    ahrs_s, features = timed(lambda: peer_features(imu))
    ronin = torch_network("ronin")
    peer_track(ronin, features[: 2 * RATE_HZ])  # Loads its kernels.
    torch_s, _ = timed(lambda: peer_track(ronin, features))

    short, paper, peer = _walk(_PAPER_MINUTES), _untrained("l5in"), torch_network("l5in")
    paper_s = min(timed(lambda: paper.track(short))[0] for _ in range(2))
    rows = features[: _PAPER_MINUTES * 60 * RATE_HZ]
    torch_paper_s = min(timed(lambda: peer_track(peer, rows))[0] for _ in range(2))

    results = {
        "attitude and network, first call": (cold_s, ahrs_s + torch_s),
        "attitude and network, compiled": (warm_s, ahrs_s + torch_s),
        "network only: the default against the RoNIN layout": (warm_s - features_s, torch_s),
        "Madgwick only, both at 200 Hz": (filter_s, ahrs_s),
        f"the paper's network on both sides, {_PAPER_MINUTES} minutes": (paper_s, torch_paper_s),
    }
    print(
        markdown(
            [
                {"": name, "ours (s)": f"{a:.2f}", "peer (s)": f"{b:.1f}", "ratio": f"{b / a:.1f}"}
                for name, (a, b) in results.items()
            ]
        )
    )


if __name__ == "__main__":
    main()
