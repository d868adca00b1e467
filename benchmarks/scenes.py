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
from drillyard.inference import Decision
from drillyard.sdk import Academy
from drillyard.sdk.scores import Scores
from drillyard.specs import split_team

AREAS = {"3DBall": 10, "DungeonEscape": 100}  # The others have 200.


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


def score(name, models):
    """Returns each behavior's mean return over every agent's first episode, so that short ones count no extra."""
    models = {**models, "Soccer?team=1": RandomPolicy}
    with Academy(load_scene(name), seed=1234, num_areas=AREAS.get(name, 200), models=models) as academy:
        scores, first = Scores(academy), {}
        waiting = {int(number) for agent in academy.agents.values() for number in np.atleast_1d(agent.id)}
        while waiting:
            academy.step()
            for key, episodes in scores.finished.items():
                for agent, total in episodes:
                    if agent in waiting:
                        waiting.remove(agent)
                        first.setdefault(key, []).append(total)
            scores.finished.clear()
    return " / ".join(f"{np.mean(first[key]):.2f}" for key in sorted(first) if split_team(key)[1] == 0)


def train(name, seed, folder):
    command = ["train", "--env", name, "--seed", str(seed), "--results-dir", str(folder), "--run-id", name, "--force"]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "drillyard", *command], check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    return score(name, {path.stem: path for path in Path(folder, name).glob("*.onnx")}), f"{seconds:.0f}"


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
            print("|", " | ".join([name, score(name, {"*": RandomPolicy}), score(name, {}), *trained]), "|", flush=True)


if __name__ == "__main__":
    main()
