"""Updates with and without CUDA graphs, and a large 3DBall. Without a GPU nothing is captured, and the CPU learns."""

import time
from collections.abc import Iterator
from unittest import mock

import torch
import yaml

from benchmarks.options import Options
from benchmarks.race_scene import race_config, scene_of
from benchmarks.running import RACE_PLAYER, trained
from benchmarks.table import Row, Table
from drillyard.catalog import built_in_config
from drillyard.examples.ball import PLATFORMS
from drillyard.nets.optimizer import Optimizer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
STEPS = {"balance-sac": 1500, "limbs-ppo": 21_000, "pixels-ppo": 1200}  # that bring a first update


def tables(options: Options) -> Iterator[Table]:
    yield Table(
        f"One gradient step of all a learner's networks on {DEVICE}, in µs",
        ["Case", "Eager", "Captured", "Ratio"],
        ([case, *updates(case, steps)] for case, steps in options.cases(STEPS)),
    )
    agents = options.size(4096, 512)
    yield Table(
        f"Training on {DEVICE} with minibatches of 16,384",
        ["Scene", "Agents", "Steps/s"],
        ([name, agents, large_ball(agents)] for name in options.chosen(["3DBall"])),
    )


def updates(case: str, steps: int) -> Row:
    """Times the minibatches that a real run took last, gathering included."""
    latest, step = {}, Optimizer.step

    def noting(optimizer, gather, lengths, rate):
        latest[optimizer] = gather, lengths
        step(optimizer, gather, lengths, rate)

    flags = {"env": RACE_PLAYER, "env_args": ["--scene", scene_of(case)], "torch_device": DEVICE}
    with mock.patch.object(Optimizer, "step", noting), trained(race_config(case, max_steps=steps), **flags):
        assert latest and (DEVICE == "cpu" or all(any(optimizer.gradients.compiled.values()) for optimizer in latest))
    as_trained = sum(step_microseconds(*pair) for pair in latest.items())
    if DEVICE == "cpu":
        return [as_trained, "", ""]
    for optimizer in latest:
        optimizer.gradients.compiles = False
    eager = sum(step_microseconds(*pair) for pair in latest.items())
    return [eager, as_trained, eager / as_trained]


def step_microseconds(optimizer: Optimizer, minibatch: tuple) -> float:
    repeats = 200 if DEVICE == "cuda" else 5
    for _ in range(2):  # The first round warms up.
        start = time.perf_counter()
        for _ in range(repeats):
            optimizer.step(*minibatch, 0.0)
        optimizer.statistics()  # It waits for the device.
    return (time.perf_counter() - start) / repeats * 1e6


def large_ball(agents: int) -> float:
    config, buffer, summaries = yaml.safe_load(built_in_config("3DBall").read_text()), 32 * agents, []
    (behavior,) = config["behaviors"].values()
    behavior["hyperparameters"] |= {"batch_size": 16_384, "buffer_size": buffer}
    behavior |= {"time_horizon": 32, "summary_freq": buffer, "max_steps": buffer * (100 if DEVICE == "cuda" else 3)}
    areas = -(-agents // PLATFORMS)
    with trained(config, env="3DBall", num_areas=areas, torch_device=DEVICE, callback=summaries.append):
        return (summaries[-1].step - summaries[0].step) / (summaries[-1].seconds - summaries[0].seconds)
