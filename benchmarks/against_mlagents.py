"""Both trainers in the race, one after the other on the same YAML: its eight cases, other shapes, and many players."""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from benchmarks.options import Options
from benchmarks.table import Row, Table
from drillyard.demos import DemoWriter
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import Actions, Steps

HERE = Path(__file__).parent
CASES = {path.stem: path for path in sorted(HERE.glob("race/configs/*.yaml"))}
SHAPES = yaml.safe_load((HERE / "shapes.yaml").read_bytes())
OURS = shlex.join([sys.executable, "-m", "drillyard", "train"])
QUICK_STEPS = 300

FIGURES = {"decisions_per_s": "Decisions/s", "target_s": "Seconds to target", "start_s": "Start, s", "memory_mb": "MB"}
MANY_PLAYERS = [
    "balance-ppo --envs 8 --wait-ms 4 --steps 150000",
    "balance-ppo --envs 8 --wait-ms 4 --steps 150000 --threaded",
    "limbs-ppo --wait-ms 10 --threaded --steps 45000",
]


def run(trainer: str, arguments: list[str], options: Options) -> dict:
    """Returns what the race's player saw."""
    words = [sys.executable, str(HERE / "race" / "race"), *arguments, "--trainer", trainer]
    words += ["--steps", str(QUICK_STEPS)] * options.quick
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def side_by_side(title: str, races: dict[str, list[str]], figures: dict[str, str], options: Options) -> Table:
    """The first figure is the speed, whose ratio is given too."""
    trainers = [OURS, shlex.quote(str(options.peer / "bin" / "mlagents-learn"))] if options.peer else [OURS]
    header = ["Case", *(name for figure in figures.values() for name in (figure, "ML-Agents")[: len(trainers)])]

    def rows() -> Iterator[Row]:
        ratios = []
        for name, arguments in races.items():
            results = [run(trainer, arguments, options) for trainer in trainers]
            row = [name, *(result[figure] or "" for figure in figures for result in results)]
            if options.peer:
                ratios.append(row[1] / row[2])
                row.insert(3, ratios[-1])
            yield row
        if len(ratios) > len(MANY_PLAYERS):
            yield ["Geometric mean", "", "", statistics.geometric_mean(ratios), *[""] * (len(header) - 3)]

    return Table(title, [*header[:3], *["Ratio"] * bool(options.peer), *header[3:]], rows())


def write_shapes(folder: Path) -> dict[str, Path]:
    """Writes a whole configuration for each entry of shapes.yaml, and the demonstration that some of them read."""
    rng, count = np.random.default_rng(0), 2000
    spec = BehaviorSpec(tuple(ObservationSpec((105,), name=f"Rays{i}") for i in range(2)), ActionSpec(0, (7,)))
    obs, zeros = tuple(rng.standard_normal((2, count, 105), np.float32)), np.zeros(count, np.float32)
    ids, ended, allowed = np.zeros(count, np.int64), np.arange(count) % 200 == 199, np.ones((count, 7), bool)
    with DemoWriter(folder / "rays.demo", "Agent", spec) as writer:
        steps = Steps(ids, obs, zeros, ended, ended & False, allowed, ids, zeros)
        writer.write(steps, Actions(np.zeros((count, 0), np.float32), rng.integers(0, 7, (count, 1), np.int32)))
    for name, shape in SHAPES.items():
        settings = {"trainer_type": "ppo", **{key: value for key, value in shape.items() if key != "about"}}
        behaviors = dict.fromkeys(["First", "Second", "Third"] if name.startswith("trio") else ["Agent"], settings)
        text = json.dumps({"behaviors": behaviors}).replace('"DEMO"', json.dumps(str(writer.path)))
        (folder / f"{name}.yaml").write_text(text)
    return {name: folder / f"{name}.yaml" for name in SHAPES}


def race(options: Options) -> Iterator[Table]:
    yield side_by_side("The eight cases", {case: [case] for case in options.chosen(CASES)}, FIGURES, options)


def shapes(options: Options) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        paths = write_shapes(Path(folder))
        races = {f"{name}: {SHAPES[name]['about']}": [str(paths[name])] for name in options.chosen(SHAPES)}
        yield side_by_side(
            "Other shapes", races, {key: FIGURES[key] for key in ("decisions_per_s", "memory_mb")}, options
        )


def players(options: Options) -> Iterator[Table]:
    races = {f"`{words}`": words.split() for words in options.chosen(MANY_PLAYERS)}
    yield side_by_side("Slow players", races, {"decisions_per_s": "Decisions/s", "waiting": "Share waiting"}, options)
