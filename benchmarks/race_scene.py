"""The race's cases, and its scenes in the trainer's own process, to count decisions without waiting for gRPC."""

import json
from collections import defaultdict, deque
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import yaml

from benchmarks.race import scenes
from benchmarks.running import ROOT, trained
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import Exchange, Steps

RACE = ROOT / "benchmarks" / "race"
CASES = sorted(path.stem for path in RACE.glob("configs/*.yaml"))


def scene_of(case: str) -> str:
    return case.split("-")[0]


def race_config(case: str, **changes: Any) -> dict[str, Any]:
    config = yaml.safe_load((RACE / "configs" / f"{case}.yaml").read_text())
    return config | {"behaviors": {name: settings | changes for name, settings in config["behaviors"].items()}}


def peer_decisions(case: str) -> int:
    """The median of ML-Agents' recorded decisions to the target."""
    runs = map(json.loads, (RACE / "peer.jsonl").read_text().splitlines())
    return median(run["target_decisions"] for run in runs if run["case"] == case)


def decisions_to_target(case: str, config: dict[str, Any], seed: int, limit: int) -> int:
    """Returns `limit` if the run ends, or takes that many, before it reaches the target."""
    scene = RaceScene(scene_of(case), seed, limit)
    with (
        mock.patch("drillyard.training.start.open_environment", lambda *_, **__: scene),
        mock.patch.object(scenes, "png", lambda image: image.transpose(2, 0, 1)),
        trained(config, seed) as run,
    ):
        if run.interrupted and not scene.finished:  # It was Ctrl-C.
            raise KeyboardInterrupt
        return min(scene.decisions, limit) if run.interrupted else limit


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
        self.decisions, self.finished = 0, False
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
        window = self.scene.window
        reached = len(self.recent) == window and sum(self.recent) >= self.scene.target * window
        self.finished = reached or self.decisions > self.limit
        if self.finished:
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
