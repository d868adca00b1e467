"""drillyard and Stable-Baselines3 on Gymnasium tasks, with equal networks, minibatches, updates and environments.

The settings are Stable-Baselines3's defaults, but for the number of environments and SAC's first update. The clock
covers all but the imports, which for drillyard includes writing the checkpoint and the `.onnx`.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import stable_baselines3
import torch
import torch._dynamo  # Stable-Baselines3's first optimiser would import this on the clock.
from stable_baselines3.common.env_util import make_vec_env

import drillyard.training.run  # noqa: F401
from benchmarks.options import Options
from benchmarks.running import trained
from benchmarks.table import Row, Table

RATE = 3e-4


@dataclass(frozen=True)
class Task:
    env: str
    algorithm: str
    copies: int
    units: int  # in each of two layers
    steps: int
    least_steps: int  # that bring an update
    idle_steps: int  # taken before learning starts, and not counted
    horizon: int
    ours: dict[str, Any]
    theirs: dict[str, Any]


TASKS = {
    "PPO on CartPole": Task(
        env="CartPole-v1",
        algorithm="PPO",
        copies=8,
        units=64,
        steps=65_536,
        least_steps=2048,
        idle_steps=0,
        horizon=64,
        ours={"batch_size": 64, "buffer_size": 2048, "num_epoch": 10},
        theirs={"batch_size": 64, "n_steps": 2048 // 8, "n_epochs": 10},
    ),
    "SAC on Pendulum": Task(  # It is too short to learn the task.
        env="Pendulum-v1",
        algorithm="SAC",
        copies=4,
        units=256,
        steps=1000,
        least_steps=264,
        idle_steps=256,
        horizon=2,
        ours={"batch_size": 256, "buffer_init_steps": 256, "steps_per_update": 1, "tau": 0.005},
        theirs={"batch_size": 256, "learning_starts": 256, "gradient_steps": -1, "tau": 0.005},
    ),
}


def with_drillyard(task: Task, steps: int) -> int:
    behavior = {
        "trainer_type": task.algorithm.lower(),
        "max_steps": steps,
        "time_horizon": task.horizon,
        "hyperparameters": task.ours | {"learning_rate": RATE, "learning_rate_schedule": "constant"},
        "network_settings": {"hidden_units": task.units, "num_layers": 2},
    }
    with trained({"behaviors": {task.env: behavior}}, 0, env=f"gym:{task.env}", num_areas=task.copies) as run:
        return run.behaviors[task.env].steps


def with_sb3(task: Task, steps: int, threads: int) -> int:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    algorithm, env = getattr(stable_baselines3, task.algorithm), make_vec_env(task.env, task.copies, seed=0)
    network = {"net_arch": [task.units] * 2}
    model = algorithm("MlpPolicy", env, RATE, **task.theirs, policy_kwargs=network, seed=0, device="cpu").learn(steps)
    torch.set_num_threads(before)
    return model.num_timesteps


TRAINERS = {
    "drillyard": with_drillyard,
    "Stable-Baselines3, one thread": partial(with_sb3, threads=1),
    "Stable-Baselines3, two threads": partial(with_sb3, threads=2),
}


def tables(options: Options) -> Iterator[Table]:
    title = f"Against Stable-Baselines3 {stable_baselines3.__version__}"
    yield Table(title, ["Task and trainer", "Steps", "Steps/s"], rows(options))


def rows(options: Options) -> Iterator[Row]:
    trainers = list(TRAINERS)[: options.size(None, 2)]
    cases = {f"{title}: {who}": (task, TRAINERS[who]) for title, task in TASKS.items() for who in trainers}
    for name in options.chosen(cases):
        task, train = cases[name]
        start = time.perf_counter()
        steps = train(task, options.size(task.steps, task.least_steps))
        rate = (steps - task.idle_steps) / (time.perf_counter() - start)
        yield [name, steps, rate]
