"""What each adapter adds to a step of the low-level API, on the race's player with fixed actions.

python benchmarks/adapters.py [SCENE ...]
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from drillyard.adapters import UnityAECEnv, UnityParallelEnv, UnitySB3VecEnv, UnityVectorEnv
from drillyard.envs import UnityEnvironment
from drillyard.envs.player import UnityPlayer

PLAYER = Path(__file__).resolve().parents[1] / "tests" / "race_player.py"
SCENES = {
    "balance": (12, 300, np.zeros(2, np.float32)),
    "crowd": (512, 60, np.zeros(2, int)),
}  # slots, exchanges, action
ROUNDS = 9


class CountingPlayer(UnityPlayer):
    exchanges = 0

    def receive(self):
        self.exchanges += 1
        return super().receive()


def low_level(player, slots, action):
    env = UnityEnvironment.wrap(player)
    env.reset()
    ((name, spec),) = env.behavior_specs.items()
    actions = spec.action_spec.empty_action(slots)
    while True:
        yield
        decisions, _ = env.get_steps(name)
        env.set_actions(name, actions[: len(decisions)])
        env.step()


def lock_step(adapter):
    def steps(player, slots, action):
        env, actions = adapter(player, num_envs=slots, pad=slots > 12), np.tile(action, (slots, 1))
        env.reset()
        while True:
            yield
            env.step(actions)

    return steps


def send_and_recv(player, slots, action):
    env, actions = UnityVectorEnv(player, num_envs=slots), np.tile(action, (slots, 1))
    env.async_reset()
    while True:
        ready = env.recv()[-1]["env_id"]
        yield
        env.send(actions[: len(ready)], ready)


def parallel(player, slots, action):
    env = UnityParallelEnv(player, pad=slots > 12)
    env.reset()
    while True:
        yield
        env.step(dict.fromkeys(env.agents, action))


def aec(player, slots, action):
    env = UnityAECEnv(player)
    env.reset()
    for _ in env.agent_iter():
        yield
        _, _, terminated, truncated, _ = env.last()
        env.step(None if terminated or truncated else action)


CASES = {
    "UnityEnvironment": low_level,
    "UnityVectorEnv": lock_step(UnityVectorEnv),
    "send and recv": send_and_recv,
    "UnitySB3VecEnv": lock_step(UnitySB3VecEnv),
    "UnityParallelEnv": parallel,
    "UnityAECEnv": aec,
}


def measure(scene):
    """The cases take turns on one player, so that a slow spell of the machine falls on all alike."""
    slots, exchanges, action = SCENES[scene]
    player, times = CountingPlayer(PLAYER, additional_args=["--scene", scene]), {name: [] for name in CASES}
    for _ in range(ROUNDS):
        for name, case in CASES.items():
            steps = case(player, slots, action)
            next(steps)
            first, start = player.exchanges, time.perf_counter()
            while player.exchanges < first + exchanges:
                next(steps)
            times[name].append((time.perf_counter() - start) / (player.exchanges - first))
    player.close()
    for name, taken in times.items():
        added = statistics.median(np.divide(taken, times["UnityEnvironment"])) - 1
        print(f"{scene:8} {name:17} {statistics.median(taken) * 1e6:6.0f} us an exchange {added:+5.0%}")


if __name__ == "__main__":
    for scene in sys.argv[1:] or SCENES:
        measure(scene)
