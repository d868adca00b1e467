"""What each adapter adds to a step of the low-level API. Each function below steps a player for ever, with blanks."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from benchmarks.options import Options
from benchmarks.running import RACE_PLAYER, SERVED_SCENE
from benchmarks.table import Row, Table
from drillyard.adapters import UnityAECEnv, UnityGymEnv, UnityParallelEnv, UnitySB3VecEnv, UnityVectorEnv
from drillyard.envs import UnityEnvironment
from drillyard.envs.player import UnityPlayer

SCENES = {  # the build and its arguments; the agents; a blank action; whether agents decide at their own rates
    "Basic: 1 agent": (SERVED_SCENE, ["Basic"], 1, np.int64(0), False),
    "balance: 12 agents": (RACE_PLAYER, ["--scene", "balance"], 12, np.zeros(2, np.float32), False),
    "crowd: 512 agents, with `pad`": (RACE_PLAYER, ["--scene", "crowd"], 512, np.zeros(2, int), True),
}


class CountingPlayer(UnityPlayer):
    exchanges = 0

    def receive(self):
        self.exchanges += 1
        return super().receive()


def low_level(player, agents, action, pad):
    env = UnityEnvironment.wrap(player)
    env.reset()
    ((name, spec),) = env.behavior_specs.items()
    actions = spec.action_spec.empty_action(agents)
    while True:
        yield
        decisions, _ = env.get_steps(name)
        env.set_actions(name, actions[: len(decisions)])
        env.step()


def single(player, agents, action, pad):
    env = UnityGymEnv(player)
    env.reset()
    while True:
        yield
        env.step(action)  # Basic's agent stands still, so its episode never ends.


def lock_step(adapter, player, agents, action, pad):
    env, actions = adapter(player, num_envs=agents, pad=pad), np.array([action] * agents)
    env.reset()
    while True:
        yield
        env.step(actions)


def send_and_recv(player, agents, action, pad):
    env, actions = UnityVectorEnv(player, num_envs=agents), np.array([action] * agents)
    env.async_reset()
    while True:
        ready = env.recv()[-1]["env_id"]
        yield
        env.send(actions[: len(ready)], ready)


def parallel(player, agents, action, pad):
    env = UnityParallelEnv(player, pad=pad)
    env.reset()
    while True:
        yield
        env.step(dict.fromkeys(env.agents, action))


def aec(player, agents, action, pad):
    env = UnityAECEnv(player)
    env.reset()
    for _ in env.agent_iter():
        yield
        _, _, terminated, truncated, _ = env.last()
        env.step(None if terminated or truncated else action)


ADAPTERS = {
    "`UnityGymEnv`": single,
    "`UnityVectorEnv`": partial(lock_step, UnityVectorEnv),
    "`send` and `recv`": send_and_recv,
    "`UnitySB3VecEnv`": partial(lock_step, UnitySB3VecEnv),
    "`UnityParallelEnv`": parallel,
    "`UnityAECEnv`": aec,
}


def table(options: Options) -> Table:
    header = ["Scene", "`UnityEnvironment`, µs", *ADAPTERS]
    return Table("What an adapter adds to an exchange", header, (row(name, options) for name in options.chosen(SCENES)))


def row(name: str, options: Options) -> Row:
    """The adapters take turns on one player, so that a slow spell of the machine falls on all alike."""
    build, arguments, agents, action, pad = SCENES[name]
    rounds, duration = options.size((7, 0.1), (1, 0.01))
    steppers, times = (
        [low_level, *(each for each in ADAPTERS.values() if each is not single or agents == 1)],
        defaultdict(list),
    )
    with closing(CountingPlayer(build, additional_args=arguments)) as player:
        for stepper in steppers * rounds:
            times[stepper].append(exchange_seconds(player, stepper(player, agents, action, pad), duration))
    added = {stepper: f"{np.median(np.divide(own, times[low_level])) - 1:+.0%}" for stepper, own in times.items()}
    return [name, 1e6 * np.median(times[low_level]), *(added.get(stepper, "") for stepper in ADAPTERS.values())]


def exchange_seconds(player: CountingPlayer, steps: Iterator[None], duration: float) -> float:
    next(steps)
    first, start = player.exchanges, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < duration:
        before = player.exchanges
        while player.exchanges == before:  # One exchange may take a call for each agent.
            next(steps)
    return elapsed / (player.exchanges - first)
