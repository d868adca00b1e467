"""What more players and more machines cost the trainer's own thread."""

import pickle
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from unittest import mock

import numpy as np
import psutil

from benchmarks.options import Options
from benchmarks.race_scene import race_config, scene_of
from benchmarks.running import RACE_PLAYER, play, trained
from benchmarks.table import Row, Table
from drillyard.envs.environment import Environment
from drillyard.envs.player import UnityPlayer
from drillyard.envs.worker import WorkerEnvironment
from drillyard.specs import ActionSpec
from drillyard.training.scale.fleet import Fleet
from drillyard.training.trainer import Trainer

EXCHANGES = {"balance": 1500, "crowd": 300, "pixels": 300}
STEPS = {"balance-ppo": 38_000, "limbs-ppo": 43_000, "pixels-ppo": 2200}


def tables(options: Options) -> Iterator[Table]:
    yield Table(
        "Decoding in workers: processor time for one exchange, in µs",
        ["Scene", "Without workers", "With them: the trainer", "and the worker"],
        ([scene, *decoding(scene, options.size(count, 50))] for scene, count in options.cases(EXCHANGES)),
    )
    yield Table(
        "Where the learner becomes the limit on Ray, for each step that a collector sends",
        ["Case", "Bytes", "Receiving, µs", "Learning, µs", "Most steps/s", "Mbit/s at that rate"],
        ([case, *learner_costs(case, options.size(steps, 12_000))] for case, steps in options.cases(STEPS)),
    )


def decoding(scene: str, count: int) -> Row:
    make = partial(UnityPlayer, str(RACE_PLAYER), additional_args=["--scene", scene])
    with closing(make()) as game:
        alone = processor_microseconds(game, [psutil.Process()], count)
    with closing(WorkerEnvironment(make, scene)) as game:
        return [*alone, *processor_microseconds(game, [psutil.Process(), psutil.Process(game.process.pid)], count)]


def processor_microseconds(game: Environment, processes: list[psutil.Process], count: int) -> np.ndarray:
    def spent() -> np.ndarray:
        return np.array([sum(process.cpu_times()[:2]) for process in processes])

    exchanges = play(game, ActionSpec.empty_action)
    next(exchanges)
    before = spent()
    for _ in range(count):
        next(exchanges)
    return (spent() - before) / count * 1e6


def learner_costs(case: str, steps: int) -> Row:
    totals, turn, unpack, advance = Counter(), Fleet.turn, Fleet._unpack, Trainer.advance

    def timed_turn(fleet):
        start, known = time.thread_time(), bool(fleet.sides)  # Processor time, which leaves out the waiting.
        players = turn(fleet)
        totals["receiving"] += known * (time.thread_time() - start)
        return players

    def weighed_unpack(fleet, remote, errand, parcel):
        start = time.thread_time()
        totals["bytes"] += len(pickle.dumps(parcel, 5))
        totals["rows"] += sum(len(recorded.steps) for recorded in parcel.recorded.values())
        totals["receiving"] -= time.thread_time() - start
        return unpack(fleet, remote, errand, parcel)

    def timed_advance(trainer, *arguments):
        start = time.perf_counter()
        episodes = advance(trainer, *arguments)
        trainer.learner.finish()  # With enough collectors, the critic no longer has time to catch up unseen.
        totals["learning"] += time.perf_counter() - start
        return episodes

    config = race_config(case, max_steps=steps, summary_freq=10**6)
    with (
        mock.patch.multiple(Fleet, turn=timed_turn, _unpack=weighed_unpack),
        mock.patch.object(Trainer, "advance", timed_advance),
        trained(config, env=RACE_PLAYER, env_args=["--scene", scene_of(case)], ray="local"),
    ):
        receiving, learning = (totals[phase] / totals["rows"] * 1e6 for phase in ("receiving", "learning"))
    size, limit = totals["bytes"] / totals["rows"], 1e6 / (receiving + learning)
    return [size, receiving, learning, limit, size * limit * 8e-6]
