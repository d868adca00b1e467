"""Runs written by the real ML-Agents, whose virtual environment DRILLYARD_PEER names.

Each is made once, and kept in a folder beside that environment.
"""

import copy
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from games import RACE, parade, record
from players import free_port, race_build
from zoo import ANIMALS, BEHAVIORS

LESSONS = [
    {"name": "first", "value": 1, "completion_criteria": {"behavior": "goal", "measure": "progress", "threshold": 0.1}},
    {"name": "second", "value": 2, "completion_criteria": {"behavior": "goal", "threshold": 100}},
    {"name": "third", "value": 3},
]


def _folder(name):
    if not (peer := os.environ.get("DRILLYARD_PEER")) or sys.platform == "win32":
        pytest.skip("DRILLYARD_PEER is not set")
    (folder := Path(f"{Path(peer)}-runs", name)).mkdir(parents=True, exist_ok=True)
    return folder


def _learn(folder, config, player, scene, *flags):
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    (build := folder / "build").write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, player])} "$@"\n')
    build.chmod(0o755)
    command = [Path(os.environ["DRILLYARD_PEER"], "bin", "mlagents-learn"), "config.yaml", f"--env={build}", *flags]
    command += ["--run-id=run", "--seed=1", f"--base-port={free_port()}", "--env-args", f"--scene={scene}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def race_config(case, max_steps):
    config = yaml.safe_load((RACE / "configs" / f"{case}.yaml").read_text())
    for behavior in config["behaviors"].values():
        behavior["hyperparameters"] |= {"batch_size": 64, "buffer_size": 128}
        behavior["max_steps"] = max_steps
    return config


def race_run(case):
    folder = _folder(case)
    if not (folder / "done").exists():
        _learn(folder, race_config(case, 400), race_build(), case.split("-")[0], "--force")
        (folder / "done").touch()
    return folder / "results" / "run"


def zoo_config(demos, max_steps, learning_rate, names=ANIMALS):
    behaviors = {}
    for name in names:
        *_, network, others = copy.deepcopy(ANIMALS[name])
        sac = others.get("trainer_type") == "sac"
        hyper = {"batch_size": 24, "buffer_size": 36, "learning_rate": learning_rate}
        hyper |= {"buffer_size": 1000, "steps_per_update": 6} if sac else {"num_epoch": 1}
        for signal, settings in others.get("reward_signals", {}).items():
            settings |= {} if signal == "extrinsic" else {"learning_rate": learning_rate}
        if gail := others.get("reward_signals", {}).get("gail"):
            gail["demo_path"] = record(parade([BEHAVIORS[name]]), demos / f"{name}.demo")
        behaviors[name] = {
            "trainer_type": "ppo",
            **others,
            "hyperparameters": hyper | others.get("hyperparameters", {}),
            "network_settings": {"hidden_units": 8, "deterministic": not sac or name == "sac", **network},
            "max_steps": max_steps,
            "summary_freq": 96,
        }
    lessons = {"environment_parameters": {"level": {"curriculum": LESSONS}}} if "goal" in names else {}
    return {"behaviors": behaviors, **lessons}


def zoo_run():
    """Learns a little, and then goes on with its weights frozen, so that its last statistics are of those weights."""
    folder, player = _folder("zoo"), str(Path(__file__).with_name("zoo.py"))
    if not (folder / "done").exists():
        _learn(folder, zoo_config(folder, 150, 0.01), player, "zoo", "--force")
        _learn(folder, zoo_config(folder, 400, 1e-10), player, "zoo", "--resume")
        (folder / "done").touch()
    return folder / "results" / "run"


def copy_run(run, results, ignore=None):
    return Path(shutil.copytree(run, results / "run", ignore=ignore))
