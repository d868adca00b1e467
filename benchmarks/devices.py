"""Times updates with and without CUDA graphs, and a large 3DBall: `python benchmarks/devices.py [DEVICE]`."""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
import yaml

import drillyard
from drillyard.catalog import built_in_config
from drillyard.examples.ball import PLATFORMS
from drillyard.graphs import capture
from drillyard.nets.optimizer import Optimizer

ROOT = Path(__file__).resolve().parents[1]
CASES = {"limbs-ppo": 21_000, "pixels-ppo": 1_200, "balance-sac": 1_500}  # steps that bring a first update
AGENTS = 4096


def train(config, device, **flags):
    with tempfile.TemporaryDirectory() as folder:
        return drillyard.train(config, torch_device=device, results_dir=folder, seed=1, **flags)


def microseconds(optimizer, batch, repeats):
    """For one whole gradient step on a minibatch as the learner gathered it."""
    for _ in range(2):  # The first round warms up.
        start = time.perf_counter()
        for _ in range(repeats):
            optimizer.step(batch, 0.0)
        optimizer.statistics()  # It waits for the device.
    return (time.perf_counter() - start) / repeats * 1e6


def updates(case, device):
    config, latest, step = (
        yaml.safe_load((ROOT / f"benchmarks/race/configs/{case}.yaml").read_text()),
        {},
        Optimizer.step,
    )
    for behavior in config["behaviors"].values():
        behavior["max_steps"] = CASES[case]

    def noting(optimizer, batch, rate):
        latest[optimizer] = batch
        step(optimizer, batch, rate)

    with mock.patch.object(Optimizer, "step", noting):
        train(config, device, env=ROOT / "tests/race_player.py", env_args=["--scene", case.split("-")[0]])
    graphs = capture.can_capture(torch.device(device))
    assert latest and all(bool(optimizer.captured) == graphs for optimizer in latest)
    repeats = 200 if graphs else 2
    captured = sum(microseconds(*pair, repeats) for pair in latest.items())
    for optimizer in latest:
        optimizer.captured = None
    eager = sum(microseconds(*pair, repeats) for pair in latest.items())
    print(f"{case}: {eager:,.0f} us eager, {captured:,.0f} us captured, {eager / captured:.1f}x (aim: 5x)")


def large_ball(device):
    config, moments = yaml.safe_load(built_in_config("3DBall").read_text()), []
    (behavior,) = config["behaviors"].values()
    buffer = 32 * AGENTS
    behavior["hyperparameters"] |= {"batch_size": 16_384, "buffer_size": buffer}
    behavior |= {"time_horizon": 32, "summary_freq": buffer, "max_steps": buffer * (3 if device == "cpu" else 100)}
    train(
        config,
        device,
        env="3DBall",
        num_areas=-(-AGENTS // PLATFORMS),
        callback=lambda _: moments.append(time.perf_counter()),
    )
    print(f"3DBall: {buffer * (len(moments) - 1) / (moments[-1] - moments[0]):,.0f} steps/s (aim: 1,000,000)")


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "cuda"
    for name in CASES:
        updates(name, chosen)
    large_ball(chosen)
