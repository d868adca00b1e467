"""Whether a long run on the race's crowd scene grows or slows. The time is the trainer's own processor time."""

import re
import subprocess
from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks.options import Options
from benchmarks.race_scene import race_config
from benchmarks.running import DRILLYARD, RACE_PLAYER, build_flags, scratch, write_config
from benchmarks.table import Row, Table

RUNS = {"512 agents": (1, 5_000_000), "5,120 agents": (10, 2_000_000)}  # areas, steps
SAMPLES = 10


def tables(options: Options) -> Iterator[Table]:
    yield Table(
        f"The trainer's memory, and its µs for a step, in each of {SAMPLES} parts of a long run",
        ["Crowd", "Steps", "MB at first", "Least", "Most", "At the end", "µs, least", "Most"],
        ([name, *soak(areas, options.size(steps, 20_000))] for name, (areas, steps) in options.cases(RUNS)),
    )


def soak(areas: int, steps: int) -> Row:
    samples = []
    with scratch() as folder:  # The run is too long to end by itself, so that it is still there for the last sample.
        config = write_config(folder, race_config("crowd-ppo", max_steps=2 * steps, summary_freq=steps // SAMPLES))
        flags = "--seed=0", f"--num-areas={areas}", *build_flags(folder, RACE_PLAYER, "--scene=crowd")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with psutil.Popen([*DRILLYARD, "train", config, *flags], cwd=folder, **pipes) as trainer:
            for line in trainer.stdout:
                if found := re.search(r"Step: (\d+)", line):
                    samples.append((int(found[1]), sum(trainer.cpu_times()[:2]), trainer.memory_info().rss / 1e6))
                    if int(found[1]) >= steps:
                        trainer.terminate()
                        break
            else:
                raise RuntimeError(f"The trainer stopped early: {line}")
    step, processor, memory = np.transpose(samples)
    cost = 1e6 * np.diff(processor) / np.diff(step)
    return [steps, memory[0], memory.min(), memory.max(), memory[-1], cost.min(), cost.max()]
