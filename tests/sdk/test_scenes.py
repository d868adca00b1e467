"""Every scene can be won, and the trainers can learn from them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from players import free_port

from drillyard.catalog import SCENES, load_scene
from drillyard.cli import main
from drillyard.cli.watch import keep_score
from drillyard.evaluation import evaluate
from drillyard.sdk import Academy

GOOD = dict(zip(SCENES, [0.929, 99.9, 0.95, 9, 0.9, 0.93, 10, 0.85, 1.6, 0.6, None], strict=True))


@pytest.mark.parametrize("name", [name for name in SCENES if GOOD[name]])
def test_the_heuristic_plays_well(name):
    academy = Academy(load_scene(name), num_areas=8)
    boards = keep_score(academy, 24)
    while not boards or any(board.finished < 24 for board in boards.values()):
        academy.step()
    assert min(board.returns.mean() for board in boards.values()) >= GOOD[name]


def test_soccers_heuristic_beats_a_player_who_stands_still():
    academy = Academy(load_scene("Soccer"))
    academy.keys = set()  # The keyboard plays the first team.
    boards = keep_score(academy, 10)
    while boards["Soccer?team=1"].finished < 10:
        academy.step()
    assert boards["Soccer?team=1"].returns.mean() == -boards["Soccer?team=0"].returns.mean() > 0.5


@pytest.mark.slow
def test_3dball_trains_with_its_own_configuration(tmp_path):
    assert main(["train", "--env", "3DBall", "--seed", "1", "--results-dir", str(tmp_path)]) == 0
    assert evaluate(tmp_path / "ppo", "3DBall", episodes=48, seed=0).mean_return >= 95


@pytest.mark.slow
def test_mlagents_learn_trains_basic_and_reads_our_demonstration(unity_files, tmp_path, monkeypatch):
    if not (peer := os.environ.get("DRILLYARD_PEER")) or sys.platform == "win32":
        pytest.skip("DRILLYARD_PEER is not set")
    monkeypatch.chdir(tmp_path)
    assert main(["watch", "--env", "Basic", "--save", "x.png", "--steps", "15", "--record", "basic.demo"]) == 0
    script = (
        "from mlagents.trainers.demo_loader import demo_to_buffer as f; print(f('basic.demo', 1)[1].num_experiences)"
    )
    assert subprocess.check_output([Path(peer, "bin", "python"), "-c", script]).split()[-1] == b"16"

    config = yaml.safe_load((unity_files / "configs" / "official" / "ppo" / "Basic.yaml").read_text())
    config["behaviors"]["Basic"]["max_steps"] = 30_000  # It would go on for 500,000.
    Path("Basic.yaml").write_text(yaml.safe_dump(config))
    (build := tmp_path / "build").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m drillyard serve Basic "$@"\n'
    )
    build.chmod(0o755)
    command = [Path(peer, "bin", "mlagents-learn"), "Basic.yaml", f"--env={build}", "--no-graphics", "--num-areas=16"]
    command += ["--seed=1", f"--base-port={free_port()}"]
    log = subprocess.check_output(
        command, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True, stderr=subprocess.STDOUT
    )
    assert float(re.findall(r"Mean Reward: (-?\d+\.\d+)", log)[-1]) >= 0.9
