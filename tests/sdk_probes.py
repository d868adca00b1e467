"""Small agents and a scripted trainer for the SDK's tests."""

import numpy as np

from drillyard.sdk import Agent, Behavior, SceneEnvironment
from drillyard.steps import Actions, Reply

KEY = "Probe?team=0"


class Probe(Agent):
    """Observes its step count, earns its continuous action, and logs its hooks. Any attribute can be overridden."""

    behavior = Behavior("Probe", observation_size=1, continuous_size=1)

    def __init__(self, **attributes):
        self.log, self.received = [], []
        vars(self).update(attributes)

    def initialize(self):
        self.log.append("initialize")

    def on_episode_begin(self):
        self.log.append("begin")

    def collect_observations(self, sensor):
        self.log.append("observe")
        sensor.add(self.step_count)

    def on_action_received(self, actions):
        self.log.append("act")
        self.received.append(actions.continuous.item())
        self.add_reward(actions.continuous.item())

    def heuristic(self, actions):
        actions.continuous[0] = 7


def adding(*agents):
    return lambda academy: [academy.add(agent) for agent in agents]


class Trainer:
    """Drives an environment or a scene, answering every decision with ones."""

    def __init__(self, game, side_channel=b"", **options):
        self.env = SceneEnvironment(game, **options) if callable(game) else game
        self.send(Reply(reset=True, side_channel=side_channel))

    def send(self, reply):
        self.env.send(reply)
        self.exchange = self.env.receive()
        return self

    def step(self, count=1, side_channel=b""):
        for _ in range(count):
            actions = {}
            for key, steps in self.exchange.steps.items():
                blank = self.env.specs[key].action_spec.empty_action(np.count_nonzero(~steps.ended))
                actions[key] = Actions(blank.continuous + 1, blank.discrete + 1)
            self.send(Reply(actions, side_channel=side_channel))
        return self

    @property
    def steps(self):
        return self.exchange.steps[KEY]

    @property
    def order(self):
        return order(self.steps)


def order(steps):
    """Such as "T0 D0 D1": D asks for a decision, T ends an episode, and I is an interruption."""
    kinds = np.array(list("DTI"))[steps.ended.astype(int) + steps.interrupted]
    return " ".join(f"{kind}{agent}" for kind, agent in zip(kinds, steps.agent, strict=True))
