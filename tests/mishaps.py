"""Small scenes in which something goes wrong, or comes late."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from drillyard.sdk import Agent, Behavior, DecisionRequester, StatsAggregationMethod, VectorSensor

AGENTS = 8


class Dot(Agent):
    """Each episode has `length` decisions, and each of them pays the parameter `level`, or 1."""

    length = 5
    requester = DecisionRequester(1)

    def __init__(self, name="Dot", sensors=2, team=0):
        self.behavior = Behavior(name, observation_size=sensors, continuous_size=1, team=team)

    def collect_observations(self, sensor):
        sensor.add(self.step_count / self.length, self.academy.rng.random(self.behavior.observation_size - 1))

    def on_action_received(self, actions):
        self.add_reward(self.academy.parameters.get("level", 1))
        if self.step_count >= self.length:
            self.end_episode()


def calm(academy, *names, **options):
    return [academy.add(Dot(name, **options)) for name in names or ["Dot"] for _ in range(AGENTS)]


def at(academy, step, act):
    academy.before_step.append(lambda: act() if academy.total_step_count == step else None)


def wider(academy):
    calm(academy, sensors=3)


def renamed(academy):
    calm(academy, "Spot")


def pair(academy):
    calm(academy, "Dot", "Spot")


def late(academy):
    calm(academy)
    at(academy, 30, lambda: calm(academy, "Spot"))


def odd_names(academy):
    calm(academy, "../../escape", "NUL", "Ünï 游戏 [red]")


def namesakes(academy):
    calm(academy, "Dot", "dot")


def rivals(academy):
    calm(academy, "Dot", "Dot-best")


def teams(academy):
    calm(academy)
    calm(academy, team=1)


def counting(academy):
    calm(academy)

    def record():
        academy.stats.add("Game/Ticks", 1, StatsAggregationMethod.SUM)
        academy.stats.add("Game/Height", 3)

    academy.before_step.append(record)


def _interrupt():
    signal.raise_signal(signal.SIGINT)


def interrupted(academy):
    calm(academy)
    at(academy, 60, _interrupt)


def interrupted_at_once(academy):
    calm(academy)
    at(academy, 1, _interrupt)


def interrupted_loading(academy):
    _interrupt()


def swallowing(academy):
    def swallow():
        with suppress(KeyboardInterrupt):
            _interrupt()

    calm(academy)
    at(academy, 60, swallow)


def raising(academy):
    calm(academy)
    at(academy, 60, lambda: 1 / 0)


def raising_at_once(academy):
    calm(academy)
    at(academy, 2, lambda: 1 / 0)


def dying(academy):
    """Its first start ends its process."""
    calm(academy)
    at(academy, 20, lambda: os._exit(3) if academy.seed == 0 else None)


def exiting(academy):
    calm(academy)
    at(academy, 2, sys.exit)


def hanging(academy):
    """Its first start makes the file `hung` in the working folder, and never answers again."""

    def hang():
        Path("hung").touch()
        time.sleep(3600)

    calm(academy)
    at(academy, 20, lambda: hang() if academy.seed == 0 else None)


def uneven(academy):
    """The worker whose seed is in the variable SLOW_SEED takes longer."""
    calm(academy)
    academy.before_step.append(lambda: time.sleep(0.004 * (academy.seed == int(os.environ["SLOW_SEED"]))))


class Pointer(Agent):
    """Earns 1 for choosing the side that it sees. `more` adds a sensor of noise and a choice that never pays."""

    requester = DecisionRequester(1)

    def __init__(self, more):
        self.behavior = Behavior("Pointer", observation_size=2, discrete_branches=(2 + more,))
        self.sensors = [VectorSensor(2, name="Noise")] * more

    def collect_observations(self, sensor):
        self.side = self.academy.rng.integers(2)
        sensor.add(self.side, 1 - self.side)
        for noise in self.sensors:
            noise.add(self.academy.rng.normal(0, 10, 2))

    def on_action_received(self, actions):
        self.add_reward(float(actions.discrete[0] == self.side))
        self.end_episode()


def pointing(academy, more=False):
    for _ in range(AGENTS):
        academy.add(Pointer(more))


def pointing_more(academy):
    pointing(academy, more=True)
