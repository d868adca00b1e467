"""Every kind of environment, alone and through the trainer."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import drillyard.training.run  # noqa: F401 - or the first row would pay for importing torch
from benchmarks.options import Options
from benchmarks.running import (
    SERVED_SCENE,
    build_flags,
    decisions,
    output,
    play,
    scratch,
    timers,
    trained,
    write_config,
)
from benchmarks.table import Row, Table
from drillyard import Summary
from drillyard.examples import ball, basic
from drillyard.sdk import SceneEnvironment
from drillyard.specs import ActionSpec
from drillyard.steps import Steps

ALONE = {  # the scene, and its areas
    "Basic, 100 objects": (basic.build, 100),
    "Basic, 10,000 objects": (basic.build, 10_000),
    "3DBall, 12 agents as arrays": (ball.build, 1),
    "3DBall, 1,000 agents as arrays": (lambda academy: academy.add(ball.Platforms(1000)), 1),
    "3DBall, 100,000 agents as arrays": (lambda academy: academy.add(ball.Platforms(100_000)), 1),
}

KINDS = {  # the agents that one more area brings, and the trainer's flags
    "SDK objects (Basic)": (1, {"env": "Basic"}),
    "SDK objects in two workers": (2, {"env": "Basic", "num_envs": 2}),
    "SDK arrays (3DBall)": (ball.PLATFORMS, {"env": "3DBall"}),
    "SDK arrays over gRPC": (ball.PLATFORMS, {"env": SERVED_SCENE, "env_args": ["3DBall"]}),
    "SDK arrays on Ray": (ball.PLATFORMS, {"env": "3DBall", "ray": "local"}),
    "Gymnasium, vectorised (CartPole)": (1, {"env": "gym:CartPole-v1"}),
    "Gymnasium, copies (Pendulum)": (1, {"env": "gym:Pendulum-v1"}),
    "PettingZoo, parallel (rps)": (2, {"env": "pettingzoo:pettingzoo.classic.rps_v2"}),
    "PettingZoo, in turns (tictactoe)": (2, {"env": "pettingzoo:pettingzoo.classic.tictactoe_v3"}),
}
AGENTS, HORIZON = (12, 384), 16
PHASES = "game", "acting", "learning"


def tables(options: Options) -> Iterator[Table]:
    yield Table("SDK scenes with random actions and no learning", ["Scene", "Decisions/s"], alone(options))
    yield Table(
        "Each kind of environment under one PPO: 64 x 64, minibatches of 512, 3 epochs",
        [
            "Environment",
            "Steps/s",
            "Game",
            "Acting",
            "Learning",
            "Start and end, s",
            *options.if_peer("ML-Agents", "Ratio"),
        ],
        through_trainer(options),
    )


def alone(options: Options) -> Iterator[Row]:
    for name in options.chosen(ALONE):
        scene, areas = ALONE[name]
        with closing(SceneEnvironment(scene, num_areas=areas)) as game:
            exchanges = play(game, ActionSpec.random_action)
            next(exchanges)
            yield [name, median(decisions_per_second(exchanges, options.size(0.3, 0.001)) for _ in range(3))]


def decisions_per_second(exchanges: Iterator[dict[str, Steps]], duration: float) -> float:
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < duration:
        count += sum(map(decisions, next(exchanges).values()))
    return count / elapsed


def through_trainer(options: Options) -> Iterator[Row]:
    sizes = options.size(AGENTS, AGENTS[:1])
    period = options.size(AGENTS[-1] * HORIZON, 512)  # Every agent's segment is counted in each period.
    cases = {f"{kind}, {agents} agents": (kind, agents) for kind in KINDS for agents in sizes}
    for name in options.chosen(cases):
        kind, agents = cases[name]
        per_area, flags = KINDS[kind]
        rate, *times = ours(flags | {"num_areas": agents // per_area}, period, options.size(1.5, 0))
        if options.peer and flags["env"] == SERVED_SCENE:
            peer_rate = theirs(options.peer, agents // per_area, period)
            yield [name, rate, *times, peer_rate, rate / peer_rate]
        else:
            yield [name, rate, *times, *options.if_peer("", "")]


def settings(period: int, max_steps: int) -> dict[str, Any]:
    """One update and one summary in each period."""
    return {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 512, "buffer_size": period, "num_epoch": 3},
        "network_settings": {"hidden_units": 64, "num_layers": 2},
        "time_horizon": HORIZON,
        "summary_freq": period,
        "max_steps": max_steps,
        "checkpoint_interval": max_steps,
    }


def ours(flags: dict[str, Any], period: int, duration: float) -> Row:
    """Steps a second from the first summary on, the shares of the time, and the seconds outside the loop."""
    summaries, start = [], time.perf_counter()

    def enough(summary: Summary) -> bool:
        summaries.append(summary)
        return summary.seconds - summaries[0].seconds > duration

    with trained({"default_settings": settings(period, 10**9)}, callback=enough, **flags) as run:
        elapsed, spent = time.perf_counter() - start, [timers(run.folder)[phase] for phase in PHASES]
    first, last = summaries[0], summaries[-1]
    shares = [f"{part / sum(spent):.0%}" for part in spent]
    return [(last.step - first.step) / (last.seconds - first.seconds), *shares, elapsed - sum(spent)]


def theirs(peer: Path, areas: int, period: int) -> float:
    with scratch() as folder:
        config = write_config(folder, {"behaviors": {"3DBall": settings(period, 3 * period + 1)}})
        flags = f"--num-areas={areas}", *build_flags(folder, SERVED_SCENE, "3DBall")
        log = output(peer / "bin" / "mlagents-learn", config, *flags, cwd=folder)
    (first, start), *_, (last, end) = re.findall(r"Step: (\d+)\. Time Elapsed: ([\d.]+) s", log)
    return (int(last) - int(first)) / (float(end) - float(start))
