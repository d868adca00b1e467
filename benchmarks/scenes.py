"""The built-in scenes: their scores at random, by their heuristics, and trained with their own configurations."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.options import Options
from benchmarks.running import trained
from benchmarks.table import Row, Table
from drillyard.catalog import SCENES, load_scene
from drillyard.cli.watch import keep_score
from drillyard.inference import Decision
from drillyard.sdk import Academy, Behavior
from drillyard.specs import split_team

AREAS = {"3DBall": 42}  # The others have 100.


def tables(options: Options) -> Iterator[Table]:
    names = options.chosen(SCENES)[: options.size(None, 1)]
    yield Table(
        "The mean return of 500 episodes, group rewards included",
        ["Scene", "Random", "Heuristic", "Trained", "Seconds to train"],
        (row(name, seed, options) for name in names for seed in options.seeds or [1]),
    )


def row(name: str, seed: int, options: Options) -> Row:
    start = time.perf_counter()
    with trained(None, seed, env=name, callback=lambda _: options.quick) as run:
        elapsed = time.perf_counter() - start
        players = lambda _: RandomPolicy, lambda _: None, lambda behavior: run.behaviors[behavior.name].model
        return [name, *(score(name, models, options) for models in players), elapsed]


def score(name: str, models: Callable[[Behavior], object], options: Options) -> str:
    """Returns each behavior's mean return over the first episodes to start. A second team always plays at random."""
    scene, areas, episodes = load_scene(name), AREAS.get(name, 100), options.size(500, 5)
    with Academy(scene, seed=1234, num_areas=areas, models=lambda it: RandomPolicy if it.team else models(it)) as game:
        boards = keep_score(game, episodes)
        while not boards or any(board.finished < episodes for board in boards.values()):
            game.step()
    return " / ".join(f"{boards[key].returns.mean():.2f}" for key in sorted(boards) if split_team(key)[1] == 0)


class RandomPolicy:
    """Chooses evenly among the actions that are not masked."""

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
