"""The tables of docs/auto.md.

python benchmarks/auto.py race [CASE ...] [--seeds 1 2 3] [--variant "target_kl: null" ...]
python benchmarks/auto.py scenes [NAME ...] [--seeds 1] [--variant ...]

A variant is hyperparameters, in YAML, that replace auto's choices.
"""

import argparse
import contextlib
import io
import json
import logging
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import yaml
from race_scenes import decisions_to_target
from scenes import score

import drillyard
from drillyard.catalog import SCENES, built_in_config

RACE = Path(__file__).with_name("race")
GYMNASIUM = ["gym:Pendulum-v1", "gym:LunarLander-v3"]


def untuned(path, variant):
    """Returns a configuration with only what auto leaves to the user."""
    config = yaml.safe_load(Path(path).read_text())
    for settings in config["behaviors"].values():
        network = {key: value for key, value in settings["network_settings"].items() if key == "memory"}
        settings |= {"trainer_type": "auto", "hyperparameters": variant, "network_settings": network}
        del settings["time_horizon"]
    return config


def race(cases, seeds, variant):
    """Returns how many times fewer decisions than ML-Agents' each case takes. It gives up at twice as many."""
    peer = [json.loads(line) for line in (RACE / "peer.jsonl").read_text().splitlines()]
    ratios = {}
    for case in cases or sorted({run["case"] for run in peer}):
        theirs = median(run["target_decisions"] for run in peer if run["case"] == case)
        config = untuned(RACE / "configs" / f"{case}.yaml", variant)
        ratios[case] = theirs / median(decisions_to_target(case.split("-")[0], config, s, 2 * theirs)[0] for s in seeds)
    return {case: f"{ratio:.2f}" for case, ratio in (ratios | {"mean": geometric_mean(ratios.values())}).items()}


def scene(name, seed, variant):
    plain = {"default_settings": {"trainer_type": "auto", "hyperparameters": variant}}
    config, started = plain if name in GYMNASIUM else untuned(built_in_config(name), variant), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        run = drillyard.train(config, env=name, seed=seed, results_dir=folder).folder
        seconds = time.perf_counter() - started
        if name in GYMNASIUM:
            result = f"{drillyard.evaluate(run, name, 50, seed=1234).mean_return:.0f}"
        else:
            result = score(name, lambda behavior: run / f"{behavior.name}.onnx")
    return f"{result} ({seconds:.0f} s)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["race", "scenes"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--variant", action="append")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for index, text in enumerate(arguments.variant or [""]):
        variant = yaml.safe_load(f"{{{text}}}")
        if arguments.table == "race":
            row = race(arguments.names, arguments.seeds, variant)
        else:
            names = arguments.names or [*SCENES, *GYMNASIUM]
            row = {name: ", ".join(scene(name, seed, variant) for seed in arguments.seeds) for name in names}
        if not index:
            print("| Variant |", " | ".join(row), "|\n" + "|---" * (len(row) + 1) + "|")
        print("|", text or "auto", "|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
