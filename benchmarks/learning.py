"""How well it learns: the race's cases against ML-Agents' recorded runs, and the tasks of docs/configs."""

import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median

import drillyard
from benchmarks.options import Options
from benchmarks.race_scene import CASES, decisions_to_target, peer_decisions, race_config
from benchmarks.running import ROOT, play, trained
from benchmarks.table import Row, Table
from drillyard.catalog import open_environment
from drillyard.evaluation.episodes import Scoreboard
from drillyard.specs import ActionSpec

TASKS = {  # the configuration, and the episodes to score
    "gym:CartPole-v1": ("CartPole", 100),
    "gym:LunarLander-v3": ("LunarLander", 100),  # needs box2d
    "gym:Pendulum-v1": ("Pendulum", 100),
    "pettingzoo:mpe2.simple_spread_v4": ("SimpleSpread", 900),  # needs mpe2
}


def tables(options: Options) -> Iterator[Table]:
    yield Table(
        "Decisions to the race's targets with each case's own configuration; a miss counts as 3 times ML-Agents'",
        ["Case", "Each seed", "Median", "ML-Agents", "Ratio"],
        race(options),
    )
    yield Table(
        "Gymnasium and PettingZoo with the configurations in docs/configs",
        ["`--env`", "Steps", "Seconds", "Score", "95% interval", "At random"],
        tasks(options),
    )


def race(options: Options) -> Iterator[Row]:
    for case in options.chosen(CASES)[: options.size(None, 1)]:
        theirs = peer_decisions(case)
        limit, seeds = options.size(3 * theirs, 1000), options.seeds or options.size((1, 2, 3), (1,))
        counts = [decisions_to_target(case, race_config(case), seed, limit) for seed in seeds]
        yield [case, " / ".join(f"{count:,}" for count in counts), median(counts), theirs, median(counts) / theirs]


def tasks(options: Options) -> Iterator[Row]:
    for env, (config, episodes) in options.cases(TASKS):
        for seed in options.seeds or [0]:
            start, path = time.perf_counter(), ROOT / "docs" / "configs" / f"{config}.yaml"
            with trained(path, seed, env=env, callback=lambda _: options.quick) as run:
                elapsed, steps = time.perf_counter() - start, sum(each.steps for each in run.behaviors.values())
                score = drillyard.evaluate(run.folder, env, episodes, seed=1)
            interval = "{:.1f} to {:.1f}".format(*score.interval)
            yield [env, steps, elapsed, score.mean_return, interval, random_score(env, episodes)]


def random_score(env: str, episodes: int) -> float:
    board = Scoreboard(episodes)
    with closing(open_environment(env, seed=1)) as game:
        exchanges = play(game, ActionSpec.random_action)
        while board.finished < episodes:
            board.add(list(next(exchanges).values()))
    return board.returns.mean()
