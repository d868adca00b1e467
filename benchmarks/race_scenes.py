"""The race's scenes in the trainer's own process, to count decisions to the target without waiting for gRPC.

python benchmarks/race_scenes.py [SEED ...]    each case with its own configuration
"""

import importlib.util
import io
import math
import sys
import tempfile
import time
from collections import defaultdict, deque
from pathlib import Path
from unittest import mock

import numpy as np

import drillyard
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import Exchange, Steps

# Loaded by its path, since this folder has a scenes.py of its own.
spec = importlib.util.spec_from_file_location("race.scenes", Path(__file__).with_name("race") / "scenes.py")
scenes = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(scenes)
scenes.png = lambda image: image.transpose(2, 0, 1)


class RaceScene:
    """Scores episodes as the race's referee does, and interrupts the run at the scene's target or at `limit`."""

    def __init__(self, name, seed, limit):
        self.scene, self.limit = scenes.SCENES[name], limit
        self.world = scenes.World(np.random.default_rng(seed), 1)
        self.specs = {
            behavior.name: BehaviorSpec(
                tuple(ObservationSpec(s.shape, name=s.name, compressed=s.png) for s in behavior.sensors),
                ActionSpec(behavior.continuous, behavior.branches),
            )
            for behavior in self.scene.behaviors
        }
        self.decisions, self.reached = 0, False
        self.running, self.recent = defaultdict(float), deque(maxlen=self.scene.window)

    def send(self, reply):
        self.reply = reply

    def receive(self):
        if self.reply.reset:
            self.running.clear()
            self.game = self.scene.play(self.world)
            exchange = next(self.game)
        else:
            actions = {key: self.reply.actions.get(key, s.action_spec.empty_action(0)) for key, s in self.specs.items()}
            exchange = self.game.send({key: (a.continuous, a.discrete) for key, a in actions.items()})
        steps = {key: [self.steps(key, rows) for rows in parts if len(rows.ids)] for key, parts in exchange.items()}
        self.reached = len(self.recent) == self.scene.window and sum(self.recent) >= self.scene.target * len(
            self.recent
        )
        if self.reached or self.decisions > self.limit:
            raise KeyboardInterrupt
        return Exchange({key: Steps.join(parts) for key, parts in steps.items() if parts})

    def steps(self, key, rows):
        count, spec = len(rows.ids), self.specs[key]

        def column(values, dtype, shape=()):
            return np.zeros((count, *shape), dtype) if values is None else np.array(values, dtype)

        steps = Steps(
            column(rows.ids, np.int64),
            tuple(column(values, s.dtype) for values, s in zip(rows.obs, spec.observation_specs, strict=True)),
            column(rows.reward, np.float32),
            np.full(count, rows.done),
            column(rows.interrupted, bool),
            ~column(rows.blocked, bool, [spec.action_spec.mask_size]),
            column(rows.group, np.int64),
            column(rows.group_reward, np.float32),
        )
        for agent, reward in zip(rows.ids.tolist(), (steps.reward + steps.group_reward).tolist(), strict=True):
            self.running[agent] += reward
        if rows.done:
            returns = [self.running.pop(agent) for agent in rows.ids.tolist()]
            self.recent.extend(returns if rows.score is None else rows.score.tolist())
        else:
            self.decisions += count
        return steps

    def close(self):
        pass


def decisions_to_target(name, config, seed, limit):
    """Returns the decisions that training took, or `limit` if that came first, and the seconds."""
    scene, started = RaceScene(name, seed, limit), time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("drillyard.training.start.open_environment", lambda *_, **__: scene),
        mock.patch("sys.stdout", io.StringIO()),
    ):
        drillyard.train(config, results_dir=folder, seed=seed)
    return min(scene.decisions, limit), time.perf_counter() - started


if __name__ == "__main__":
    seeds = [int(seed) for seed in sys.argv[1:]] or [1, 2, 3]
    for path in sorted(Path(__file__).with_name("race").glob("configs/*.yaml")):
        counts = [decisions_to_target(path.stem.split("-")[0], path, seed, math.inf)[0] for seed in seeds]
        print(path.stem, *counts, flush=True)
