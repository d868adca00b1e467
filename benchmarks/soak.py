"""Trains the race's crowd scene for a long time, and prints the trainer's memory and its time for each decision.

    python benchmarks/soak.py --steps 5000000
    python benchmarks/soak.py --steps 1000000 --areas 10

The time is the trainer's own processor time, so the player's cost and other programs do not count.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=5_000_000)
    parser.add_argument("--areas", type=int, default=1)
    options = parser.parse_args()
    config = (ROOT / "benchmarks/race/configs/crowd-ppo.yaml").read_text()
    config = re.sub(r"max_steps: \d+", f"max_steps: {options.steps + options.steps // SAMPLES}", config)
    config = re.sub(r"summary_freq: \d+", f"summary_freq: {options.steps // SAMPLES}", config)
    flags = ["--seed", "0", "--num-areas", str(options.areas), "--env", ROOT / "tests/race_player.py"]
    command = [sys.executable, "-m", "drillyard", "train", "config.yaml", *flags, "--env-args", "--scene", "crowd"]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.yaml").write_text(config)
        with psutil.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as trainer:
            last_step, last_seconds = 0, 0.0
            for line in trainer.stdout:
                step, seconds = int(re.search(r"Step: (\d+)", line)[1]), sum(trainer.cpu_times()[:2])
                micros = round(1e6 * (seconds - last_seconds) / (step - last_step), 1) if last_step else None
                memory = round(trainer.memory_info().rss / 1e6)
                print(json.dumps({"step": step, "memory_mb": memory, "cpu_us_per_decision": micros}), flush=True)
                last_step, last_seconds = step, seconds
                if step >= options.steps:
                    trainer.terminate()
                    break
        sys.exit(last_step < options.steps)


if __name__ == "__main__":
    main()
