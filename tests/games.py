"""Scenes in the race's format (benchmarks/race/scenes.py), played in this process by a whole training run."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np

from drillyard.config import load_settings
from drillyard.demos import DemoWriter
from drillyard.envs.side_channels import IncomingMessage, formats
from drillyard.inference import Memories, OnnxPolicy, runtime
from drillyard.sdk.samplers import draws
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec, ObservationType
from drillyard.steps import Actions, Exchange, Reply, Steps
from drillyard.training import start
from drillyard.training.reporting.display import Display
from drillyard.wire.side_channel import decode_frames, encode_frame

RACE = Path(__file__).resolve().parents[1] / "benchmarks" / "race"
sys.path.append(str(RACE))

from scenes import SCENES, Behavior, Rows, Scene, Sensor, World, vector  # noqa: E402

__all__ = ["RACE", "SCENES", "Behavior", "Rows", "Sensor", "vector"]


def scene(*behaviors):
    """Makes a generator function into a scene with these behaviors."""
    return lambda play: Scene(play, list(behaviors), target=0, window=0)


def spec_of(behavior):
    sensors = [ObservationSpec(s.shape, (), ObservationType(s.kind), s.name) for s in behavior.sensors]
    return BehaviorSpec(tuple(sensors), ActionSpec(behavior.continuous, behavior.branches))


def parade(behaviors, agents=3, length=4):
    """A scene for any behaviors, in which a group lives through the same episode again and again, whatever it does."""

    @scene(*behaviors)
    def play(world):
        rng, ids, script = np.random.default_rng(0), np.arange(agents), []
        for age in range(length + 1):
            reward = rng.random(agents) * (age > 0)
            script.append({})
            for index, behavior in enumerate(behaviors):
                obs = [rng.random((agents, *sensor.shape), np.float32) for sensor in behavior.sensors]
                group = {"group": np.full(agents, 1 + index), "group_reward": np.zeros(agents)}
                script[-1][behavior.name] = [Rows(ids + index * agents, obs, reward, age == length, **group)]
        while True:
            for exchange in script:  # noqa: UP028 - a list cannot be sent the actions
                yield exchange

    return play


def _steps(rows, spec):
    def column(values, dtype):
        return np.broadcast_to(0 if values is None else values, len(rows.ids)).astype(dtype)

    blocked = np.zeros((len(rows.ids), spec.action_spec.mask_size), bool) if rows.blocked is None else rows.blocked
    return Steps(
        column(rows.ids, np.int64),
        tuple(np.array(sensor, np.float32) for sensor in rows.obs),
        column(rows.reward, np.float32),
        column(rows.done, bool),
        column(rows.interrupted, bool),
        ~blocked,
        column(rows.group, np.int64),
        column(rows.group_reward, np.float32),
    )


class Game:
    """An `Environment`. A scene can record statistics by appending (key, value) to `world.stats`."""

    def __init__(self, scene, seed=0):
        self.scene, self.world = scene, World(np.random.default_rng(seed), areas=1)
        self.specs = {behavior.name: spec_of(behavior) for behavior in scene.behaviors}
        self.world.stats, self.parameters, self.resets = [], [], 0

    def send(self, reply):
        for channel, payload in decode_frames(reply.side_channel):
            if channel == formats.ENVIRONMENT_PARAMETERS_ID:
                self.parameters.append(parameter := formats.Parameter.decode(IncomingMessage(payload)))
                self.world.parameters[parameter.key] = draws(parameter).__next__
        if reply.reset:
            self.resets += 1
            self.playing = self.scene.play(self.world)
        actions = {key: (own.continuous, own.discrete) for key, own in reply.actions.items()}
        self.rows = self.playing.send(None if reply.reset else actions)

    def receive(self):
        steps = {key: Steps.join([_steps(rows, self.specs[key]) for rows in own]) for key, own in self.rows.items()}
        stats, self.world.stats = [formats.Stat(*stat).encode().buffer for stat in self.world.stats], []
        frames = b"".join(encode_frame(formats.STATS_ID, bytes(stat)) for stat in stats)
        return Exchange({key: own for key, own in steps.items() if len(own)}, frames)

    def close(self):
        pass


@dataclass
class Trained(Display):
    """What a run left: `curves[behavior][tag]` has a value for each summary."""

    curves: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    result: object = None
    game: Game | None = None

    def summary(self, summary):
        for tag, tally in summary.tallies.items():
            self.curves[summary.behavior][tag].append(tally.value)

    def model(self, behavior):
        return self.result.behaviors[behavior].model


def train(scene, config, results, seed=0, **checkpoint_settings):
    flags = {
        "env_settings": {"seed": seed, "env_path": "Basic", "num_envs": 1},
        "torch_settings": {"device": "cpu"},
        "checkpoint_settings": {"results_dir": str(results), "run_id": "run", **checkpoint_settings},
    }
    trained = Trained(game=Game(scene, seed))
    with mock.patch.object(start, "open_environment", return_value=trained.game):
        trained.result = start.train(load_settings(config, flags), trained)
    return trained


def _play(scene, choose, exchanges, seed):
    """Yields each behavior's steps with their actions, for `choose(key, steps)`."""
    game, reply = Game(scene, seed), Reply(reset=True)
    for _ in range(exchanges):
        game.send(reply)
        steps = game.receive().steps
        reply = Reply({key: choose(key, own) for key, own in steps.items()})
        yield from ((key, own, reply.actions[key]) for key, own in steps.items())


def score(scene, *models, exchanges=180, deterministic=True):
    """The first behavior's mean return, group reward included, with one model for each behavior."""
    runtime().set_seed(1)  # A model draws its own noise, from the seed in force when it is loaded.
    policies = {
        behavior.name: OnnxPolicy(model, spec_of(behavior), deterministic=deterministic)
        for behavior, model in zip(scene.behaviors, models, strict=True)
    }
    memories = {key: Memories(policy.memory_size) for key, policy in policies.items()}
    running, returns = defaultdict(float), []
    for key, steps, _ in _play(scene, lambda k, steps: memories[k].act(policies[k], steps).actions, exchanges, 100):
        for row, agent in enumerate(steps.agent if key == scene.behaviors[0].name else ()):
            running[agent] += steps.reward[row] + steps.group_reward[row]
            if steps.ended[row]:
                returns.append(running.pop(agent))
    return float(np.mean(returns))


def record(scene, path, expert=None, exchanges=40):
    """Records agent 0 of a scene with one behavior. `expert(obs)` gives continuous and discrete actions for all."""
    (behavior,) = scene.behaviors
    spec, rng = spec_of(behavior), np.random.default_rng(0)

    def choose(key, steps):
        obs = steps.deciding().obs
        if expert:
            continuous, discrete = expert(*obs)
        else:
            continuous = rng.uniform(-1, 1, (len(obs[0]), behavior.continuous))
            discrete = rng.random((len(obs[0]), len(behavior.branches))) * behavior.branches
        return Actions(np.asarray(continuous, np.float32), np.asarray(discrete, np.int32))

    with DemoWriter(path, behavior.name, spec, overwrite=True) as writer:
        for _, steps, actions in _play(scene, choose, exchanges, 200):
            answers = spec.action_spec.empty_action(len(steps))
            answers.continuous[~steps.ended], answers.discrete[~steps.ended] = actions.continuous, actions.discrete
            writer.write(steps[steps.agent == 0], answers[steps.agent == 0])
    return str(path)
