"""Ways to run drillyard and ML-Agents, and to time them."""

import io
import json
import shlex
import socket
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import yaml

import drillyard
from drillyard.envs.environment import Environment
from drillyard.specs import ActionSpec
from drillyard.steps import Actions, Reply, Steps

ROOT = Path(__file__).resolve().parents[1]
DRILLYARD = sys.executable, "-m", "drillyard"

# Scripts that stand in for a Unity build.
RACE_PLAYER = ROOT / "tests" / "race_player.py"  # takes --scene NAME
SERVED_SCENE = ROOT / "benchmarks" / "served_scene.py"  # takes a built-in scene's name


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def write_config(folder: Path, config: dict[str, Any]) -> Path:
    (path := folder / "config.yaml").write_text(yaml.safe_dump(config))
    return path


def output(*command: object, cwd: Path = ROOT) -> str:
    """Runs a command, which must succeed, and returns all that it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(words)} failed:\n{done.stdout[-3000:]}")
    return done.stdout


def seconds(call: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


def microseconds(call: Callable[[], object]) -> float:
    """The best of five rounds, each of about 20 ms."""
    number = max(int(0.02 / seconds(call)), 1)
    return min(timeit.repeat(call, number=number, repeat=5)) / number * 1e6


@contextmanager
def trained(config: Any, seed: int = 1, **flags: Any) -> Iterator["drillyard.Result"]:
    """Trains in this process, silently. The run's folder lasts until the block ends."""
    with scratch() as folder:
        with redirect_stdout(io.StringIO()):
            result = drillyard.train(config, results_dir=folder, seed=seed, **flags)
        yield result


def timers(run: Path) -> Counter[str]:
    """The seconds under each name in either trainer's timers.json, wherever in the tree it stands."""
    totals, nodes = Counter(), [json.loads((run / "run_logs" / "timers.json").read_bytes())]
    for node in nodes:
        for name, child in node.get("children", {}).items():
            totals[name] += child["total"]
            nodes.append(child)
    return totals


def build_flags(folder: Path, script: Path, *arguments: str) -> list[str]:
    """The flags with which either trainer launches a script as its build. They go last."""
    return [f"--env={executable(script, folder)}", f"--base-port={free_port()}", "--env-args", *arguments]


def executable(script: Path, folder: Path) -> Path:
    """ML-Agents launches only executables, and its own Python lacks what the scripts import."""
    if sys.platform == "win32":
        return script
    (build := folder / "build").write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(script)])} "$@"\n')
    build.chmod(0o755)
    return build


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def play(game: Environment, act: Callable[[ActionSpec, int], Actions]) -> Iterator[dict[str, Steps]]:
    """Yields each exchange, and answers it with no policy: `act` is `ActionSpec.random_action` or `empty_action`."""
    game.send(Reply(reset=True))
    while True:
        yield (steps := game.receive().steps)
        counts = {key: decisions(own) for key, own in steps.items()}
        game.send(Reply({key: act(game.specs[key].action_spec, count) for key, count in counts.items() if count}))


def decisions(steps: Steps) -> int:
    return len(steps) - int(steps.ended.sum())


def in_each_library(peer: Path | None, timing: str, *arguments: object) -> list[float]:
    """The seconds of a function of either_library.py, in a new process: drillyard's, and any peer's."""
    pythons = {"drillyard": sys.executable, **({"mlagents": peer / "bin" / "python"} if peer else {})}
    return [
        float(output(python, "-m", "benchmarks.either_library", timing, library, *arguments).split()[-1])
        for library, python in pythons.items()
    ]


def with_ratio(times: Sequence[float]) -> list[float]:
    """After drillyard's time and the peer's comes how many times faster drillyard is."""
    return [*times, *(theirs / times[0] for theirs in times[1:])]
