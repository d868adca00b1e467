"""Every configuration that comes with ML-Agents trains for a few updates on a scene shaped like its own."""

import os
from pathlib import Path

import numpy as np
import pytest
import yaml
from games import Behavior, Sensor, parade, record, score, train, vector
from runs import curve

OFFICIAL = Path(os.environ.get("DRILLYARD_UNITY_FILES", "absent"), "configs", "official")


def image(*shape):
    return Sensor("image", shape, (1, 2, 2))


# behavior: sensors, continuous actions, branches
SHAPES = {
    "3DBall": ([vector(8)], 2, ()),
    "3DBallHard": ([vector(27), vector(18)], 2, ()),
    "Visual3DBall": ([image(4, 84, 84)], 2, ()),
    "Basic": ([vector(20)], 0, (3,)),
    "Crawler": ([vector(126), vector(32)], 20, ()),
    "Walker": ([vector(243)], 39, ()),
    "Worm": ([vector(64)], 9, ()),
    "GridFoodCollector": ([image(5, 40, 40)], 3, (2,)),
    "VisualFoodCollector": ([image(3, 84, 84), vector(1)], 3, (2,)),
    "GridWorld": ([image(3, 64, 84), Sensor("goal", (2,), kind=1)], 0, (5,)),
    "Hallway": ([vector(105), vector(3)], 0, (5,)),
    "PushBlock": ([vector(105), vector(105)], 0, (7,)),
    "PushBlockCollab": ([image(6, 20, 20)], 0, (7,)),
    "Pyramids": ([vector(56)] * 3 + [vector(4)], 0, (5,)),
    "Sorter": ([Sensor("tiles", (20, 23), (4, 1)), vector(4)], 0, (3, 3, 3)),
    "DungeonEscape": ([vector(360), vector(1)], 0, (7,)),
    **dict.fromkeys(["BigWallJump", "SmallWallJump"], ([vector(210), vector(210), vector(24)], 0, (3, 3, 3, 2))),
    **dict.fromkeys(["SoccerTwos", "Striker"], ([vector(264), vector(72)], 0, (3, 3, 3))),
    "Goalie": ([vector(738)], 0, (3, 3, 3)),
    **dict.fromkeys(["Match3SimpleHeuristic", "Match3SmartHeuristic", "Match3Visual"], ([image(9, 8, 9)], 0, (127,))),
}
TEAMS = {"SoccerTwos": (0, 1), "Goalie": (1,)}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(OFFICIAL.glob("*/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_trains_and_exports(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, behaviors = yaml.safe_load(path.read_text()), {}
    if path.stem == "Match3":
        config["behaviors"]["Match3Visual"] = {"hyperparameters": {}}  # It takes default_settings.
    for name, settings in config["behaviors"].items():
        behaviors[name] = [Behavior(f"{name}?team={team}", *SHAPES[name]) for team in TEAMS.get(name, (0,))]
        hyper, memory = settings["hyperparameters"], settings.get("network_settings", {}).get("memory")
        hyper |= {"batch_size": 64, "buffer_size": 128} if memory else {"batch_size": 16, "buffer_size": 32}
        if "buffer_init_steps" in hyper:
            hyper["buffer_init_steps"] = min(hyper["buffer_init_steps"], 16)
        settings |= {"max_steps": 120, "summary_freq": 40}
        for user in filter(None, [settings.get("behavioral_cloning"), settings.get("reward_signals", {}).get("gail")]):
            record(parade(behaviors[name]), user["demo_path"])

    trained = train(parade([team for teams in behaviors.values() for team in teams]), config, tmp_path)
    for name, (behavior, *_) in behaviors.items():
        assert np.isfinite(curve(trained.result.folder / name, "Losses/Value Loss").popitem()[1])
        assert score(parade([behavior]), trained.model(name), exchanges=5) > 0
