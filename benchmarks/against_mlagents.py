"""Both trainers in the race, one after the other on the same YAML: its eight cases, other shapes, and slow players."""

import json
import shlex
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from benchmarks.options import Options
from benchmarks.race_scene import RACE
from benchmarks.running import DRILLYARD, output, scratch
from benchmarks.samples import random_steps
from benchmarks.table import Row, Table
from drillyard.demos import DemoWriter
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec

CASES = {path.stem: path for path in sorted(RACE.glob("configs/*.yaml"))}
SHAPES = yaml.safe_load(Path(__file__).with_name("shapes.yaml").read_bytes())
SLOW_PLAYERS = {
    "balance-ppo --envs 8 --wait-ms 4": 150_000,
    "balance-ppo --envs 8 --wait-ms 4 --threaded": 150_000,
    "limbs-ppo --wait-ms 10 --threaded": 45_000,
}
QUICK_STEPS = 12_001  # The first case of each table then has an update.
TITLES = {
    "decisions_per_s": "Decisions/s",
    "target_s": "Seconds to target",
    "start_s": "Start, s",
    "memory_mb": "MB",
    "waiting": "Share waiting",
}


def race(options: Options) -> Iterator[Table]:
    yield against_the_limit(
        "The eight cases", dict(options.cases(CASES)), ["target_s", "start_s", "memory_mb"], options
    )


def shapes(options: Options) -> Iterator[Table]:
    with scratch() as folder:
        configs = {f"{name}: {SHAPES[name]['about']}": path for name, path in options.cases(write_shapes(folder))}
        yield against_the_limit("Other shapes", configs, ["memory_mb"], options)


def players(options: Options) -> Iterator[Table]:
    figures = ["target_s", "waiting"]
    races = [f"{words} --steps {options.size(steps, QUICK_STEPS)}" for words, steps in options.cases(SLOW_PLAYERS)]
    rows = ([f"`{words}`", *side_by_side(words.split(), figures, options)] for words in races)
    yield Table("Slow players", header(figures, options), rows)


def header(figures: list[str], options: Options) -> list[str]:
    others = (title for figure in figures for title in (TITLES[figure], *options.if_peer("ML-Agents")))
    return ["Case", TITLES["decisions_per_s"], *options.if_peer("ML-Agents", "Ratio"), *others]


def side_by_side(arguments: list[object], figures: list[str], options: Options) -> Row:
    """The speeds, their ratio, and then each trainer's other figures."""
    trainers = [shlex.join([*DRILLYARD, "train"]), *options.if_peer(shlex.quote(f"{options.peer}/bin/mlagents-learn"))]
    flags = [f"--trainer={trainer}" for trainer in trainers]
    results = [json.loads(line) for line in output(sys.executable, RACE / "race", *arguments, *flags).splitlines()]
    speeds = [result["decisions_per_s"] for result in results]
    ratio = [speeds[0] / theirs for theirs in speeds[1:]]
    return [*speeds, *ratio, *(result[figure] or "" for figure in figures for result in results)]


def against_the_limit(title: str, configs: dict[str, Path], figures: list[str], options: Options) -> Table:
    columns = [*header(figures, options), "Limit", "Share of it"]

    def rows() -> Iterator[Row]:
        ratios = []
        for name, path in configs.items():
            row, most = side_by_side([path, *[f"--steps={QUICK_STEPS}"] * options.quick], figures, options), limit(path)
            ratios.append(row[2] if options.peer else None)
            yield [name, *row, round(most), f"{row[0] / most:.0%}"]
        if options.peer and len(ratios) > 1:
            yield ["Geometric mean", "", "", statistics.geometric_mean(ratios), *[""] * (len(columns) - 4)]

    return Table(title, columns, rows())


def limit(config: Path) -> float:
    """In a process of its own: torch in this one would share its pages with the trainer, whose memory is measured."""
    return float(output(sys.executable, "-m", "benchmarks.limits", config).split()[-1])


def write_shapes(folder: Path) -> dict[str, Path]:
    """Writes a whole configuration for each entry of shapes.yaml, and the demonstration that one of them reads."""
    spec = BehaviorSpec(tuple(ObservationSpec((105,), name=f"Rays{i}") for i in range(2)), ActionSpec(0, (7,)))
    steps = random_steps(spec, 2000, np.random.default_rng(0))
    steps.ended[199::200] = True
    with DemoWriter(folder / "rays.demo", "Agent", spec) as writer:
        writer.write(steps, spec.action_spec.random_action(len(steps)))
    for name, shape in SHAPES.items():
        settings = {"trainer_type": "ppo", **{key: value for key, value in shape.items() if key != "about"}}
        behaviors = dict.fromkeys(["First", "Second", "Third"] if name.startswith("trio") else ["Agent"], settings)
        text = json.dumps({"behaviors": behaviors}).replace('"DEMO"', json.dumps(str(writer.path)))
        (folder / f"{name}.yaml").write_text(text)
    return {name: folder / f"{name}.yaml" for name in SHAPES}
