"""Trains built-in scenes with their own configurations, and prints the table of docs/scenes.md.

python benchmarks/scenes.py [SCENE ...] [--seed N] [--results-dir DIR] [--no-training]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from drillyard.catalog import SCENES, load_scene
from drillyard.cli.watch import keep_score
from drillyard.inference import Decision
from drillyard.sdk import Academy
from drillyard.specs import split_team

AREAS = {"3DBall": 42}  # The others have 100.


class RandomPolicy:
    memory_size = 0

    def __init__(self, spec):
        self.spec, self.rng = spec.action_spec, np.random.default_rng(0)

    def act(self, steps, memory):
        actions = self.spec.empty_action(len(steps))
        actions.continuous[:] = self.rng.uniform(-1, 1, actions.continuous.shape)
        lots = np.split(self.rng.random(steps.allowed.shape) * steps.allowed, np.cumsum(self.spec.discrete_branches), 1)
        for branch, lot in enumerate(lots[:-1]):
            actions.discrete[:, branch] = lot.argmax(1)
        return Decision(actions, memory)


def score(name, models, episodes=500):
    """Returns each behavior's mean return over the first episodes to start. A second team always plays at random."""
    scene, areas = load_scene(name), AREAS.get(name, 100)
    with Academy(
        scene, seed=1234, num_areas=areas, models=lambda it: RandomPolicy if it.team else models(it)
    ) as academy:
        boards = keep_score(academy, episodes)
        while not boards or any(board.finished < episodes for board in boards.values()):
            academy.step()
    return " / ".join(f"{boards[key].returns.mean():.2f}" for key in sorted(boards) if split_team(key)[1] == 0)


def train(name, seed, folder):
    command = ["train", "--env", name, "--seed", str(seed), "--results-dir", str(folder), "--run-id", name, "--force"]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "drillyard", *command], check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    return score(name, lambda behavior: Path(folder, name, f"{behavior.name}.onnx")), f"{seconds:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="*", default=list(SCENES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--results-dir", help="keep the runs here")
    parser.add_argument("--no-training", action="store_true")
    arguments = parser.parse_args()
    print("| Scene | Random | Heuristic | Trained | Seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.scenes:
            trained = (
                ("", "") if arguments.no_training else train(name, arguments.seed, arguments.results_dir or scratch)
            )
            untrained = score(name, lambda _: RandomPolicy), score(name, lambda _: None)
            print("|", " | ".join([name, *untrained, *trained]), "|", flush=True)


if __name__ == "__main__":
    main()
