"""Starting up, and all that reads or writes a file. A command's time is that of its whole process."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.options import Options
from benchmarks.race_scene import race_config, scene_of
from benchmarks.running import (
    DRILLYARD,
    RACE_PLAYER,
    build_flags,
    in_each_library,
    output,
    scratch,
    seconds,
    timers,
    trained,
    with_ratio,
    write_config,
)
from benchmarks.samples import BALL, CAMERA, WALKER, random_steps
from benchmarks.table import Row, Table
from drillyard.demos import DemoWriter
from drillyard.specs import BehaviorSpec

CONFIGS = {"`check`, 1 behavior": 1, "`check`, 100 behaviors": 100}
RUNS = {  # the race's case, and changes to its network
    "Checkpoints, 2 x 128": ("balance-ppo", {}),
    "Checkpoints, 3 x 1,024": ("limbs-ppo", {"hidden_units": 1024}),
}
DEMOS = {
    "1,000 steps of 8 floats": (BALL, 1000),
    "50,000 steps of 8 floats": (BALL, 50_000),
    "10,000 steps of 243 floats": (WALKER, 10_000),
    "1,000 steps of 84 x 84 PNGs": (CAMERA, 1000),
}
IMITATIONS = {"3DBall, 2 episodes": 2, "3DBall, 60 episodes": 60}  # of 1,000 steps
REPORTS = {"1 run of 10 summaries": (1, 10), "20 runs of 500 summaries": (20, 500)}


def tables(options: Options) -> Iterator[Table]:
    peer = options.if_peer("ML-Agents", "Ratio")
    yield Table("Start-up", ["Command", "Seconds", *peer], start_up(options))
    yield Table(
        "Saving a checkpoint with its model; resuming a finished run, which saves it again; exporting it",
        ["Network", "MB", "Save, ms", *peer, "`train --resume`, s", *peer, "`export`, s"],
        ([name, *checkpoints(*run, options)] for name, run in options.cases(RUNS)),
    )
    yield Table(
        "Writing and reading a demonstration",
        ["File", "MB", "Write, ms", "Read, ms", *peer],
        ([name, *demonstration(*demo, options)] for name, demo in options.cases(DEMOS)),
    )
    yield Table(
        "Recording a heuristic, cloning it, and scoring the clone on as many episodes, in seconds",
        ["Input", "`demo record`", "`clone`", "`evaluate`"],
        ([name, *imitation(episodes, options)] for name, episodes in options.cases(IMITATIONS)),
    )
    yield Table(
        "`report`",
        ["Input", "Seconds", "MB of HTML"],
        ([name, *report(*size)] for name, size in options.cases(REPORTS)),
    )


def command(folder: Path, *words: object) -> float:
    return seconds(output, *DRILLYARD, *words, cwd=folder)


def trainers(options: Options) -> list[tuple[object, ...]]:
    return [(*DRILLYARD, "train"), *([(options.peer / "bin" / "mlagents-learn",)] if options.peer else [])]


def megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6


def start_up(options: Options) -> Iterator[Row]:
    def usual(*words: object) -> float:
        return median(seconds(output, *words) for _ in range(options.size(3, 1)))

    for name in options.chosen(["`--help`"]):
        yield [name, *with_ratio([usual(*program, "--help") for program in [DRILLYARD, *trainers(options)[1:]]])]
    for name, count in options.cases(CONFIGS):
        behaviors = {f"Behavior{index}": race_config("balance-ppo")["behaviors"]["Balance"] for index in range(count)}
        with scratch() as folder:
            path = write_config(folder, {"behaviors": behaviors})
            yield [name, usual(*DRILLYARD, "check", path), *options.if_peer("", "")]


def checkpoints(case: str, network: dict[str, int], options: Options) -> Row:
    """A run with an update before each checkpoint, so that the optimiser has a state to save."""
    config = race_config(case, max_steps=options.size(2048, 512), checkpoint_interval=512, time_horizon=16)
    ((name, behavior),) = config["behaviors"].items()
    behavior["hyperparameters"] |= {"batch_size": 256, "buffer_size": 256, "num_epoch": 1}
    behavior["network_settings"] |= network
    saves, resumes = [], []
    with scratch() as folder:
        path = write_config(folder, config)
        for index, trainer in enumerate(trainers(options)):
            words, run = (*trainer, path, f"--run-id={index}"), folder / "results" / str(index)
            output(*words, *build_flags(folder, RACE_PLAYER, f"--scene={scene_of(case)}"), cwd=folder)
            spent = timers(run)["RLTrainer._checkpoint" if index else "saving"]
            # Ours includes one more save, after the first step, which counts against it.
            saves.append(1000 * spent / len(list(run.glob(f"{name}/{name}-*.onnx"))))
            flags = build_flags(folder, RACE_PLAYER, f"--scene={scene_of(case)}")
            resumes.append(seconds(output, *words, "--resume", *flags, cwd=folder))
        size = megabytes(folder / "results" / "0" / name / "checkpoint.pt")
        return [size, *with_ratio(saves), *with_ratio(resumes), command(folder, "export", "results/0")]


def demonstration(spec: BehaviorSpec, count: int, options: Options) -> Row:
    steps, actions = random_steps(spec, count, np.random.default_rng(0)), spec.action_spec.random_action(count)
    steps.ended[99::100] = True
    with scratch() as folder:
        with DemoWriter(path := folder / "sample.demo", "Sample", spec) as writer:
            writing = seconds(writer.write, steps, actions)
        reading = in_each_library(options.peer, "read_demo", path)
        return [megabytes(path), 1000 * writing, *with_ratio([1000 * each for each in reading])]


def imitation(episodes: int, options: Options) -> Row:
    game = "--env=3DBall", f"--episodes={episodes}", "--seed=1"
    with scratch() as folder:
        return [
            command(folder, "demo", "record", "--output=ball.demo", *game),
            command(folder, "clone", "ball.demo", "--seed=1", *options.size([], ["--epochs=1"])),
            command(folder, "evaluate", "results/clone", *game),
        ]


def report(runs: int, summaries: int) -> Row:
    period = 512
    settings = {"max_steps": summaries * period, "summary_freq": period, "time_horizon": 4}
    settings |= {"hyperparameters": {"batch_size": period, "buffer_size": period, "num_epoch": 1}}
    with trained({"default_settings": settings}, env="3DBall", num_areas=8) as run, scratch() as folder:
        for index in range(runs):
            shutil.copytree(run.folder, folder / "results" / f"run{index}")
        return [command(folder, "report", "results"), megabytes(folder / "report.html")]
