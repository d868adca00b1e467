"""`trainer_type: auto`, against tuned configurations and against itself with one choice changed."""

import time
from collections.abc import Iterator
from statistics import geometric_mean, median
from typing import Any

import yaml

import drillyard
from benchmarks.options import Options
from benchmarks.race_scene import CASES, decisions_to_target, peer_decisions, race_config
from benchmarks.running import trained
from benchmarks.scenes import score
from benchmarks.table import Row, Table
from drillyard.catalog import SCENES, built_in_config

GYMNASIUM = "gym:Pendulum-v1", "gym:LunarLander-v3"
ABLATED = "balance-sac", "crowd-ppo", "duel-ppo", "limbs-ppo", "recall-ppo"
VARIANTS = "buffer_size: 2048", "normalize_values: false", "target_kl: null", "num_epoch: 3", "buffer_growth: 0"


def tables(options: Options) -> Iterator[Table]:
    yield Table(
        "Median decisions to the race's targets, against ML-Agents with tuned files; a miss counts as twice as many",
        ["Case", "auto", "ML-Agents", "Times fewer"],
        race(options),
    )
    yield Table("Scores on other scenes", ["Scene", "Variant", "Seed", "Score", "Seconds"], other_scenes(options))
    cases = options.chosen(CASES if options.only else ABLATED)[: options.size(None, 1)]
    yield Table(
        "Times fewer decisions than ML-Agents, with one choice changed",
        ["Variant", *cases, "Geometric mean"],
        ablations(cases, options),
    )


def auto(variant: str) -> dict[str, Any]:
    return {"trainer_type": "auto", "hyperparameters": yaml.safe_load(f"{{{variant}}}")}


def untuned(config: dict[str, Any], variant: str) -> dict[str, Any]:
    """Keeps only what auto leaves to the user."""
    for settings in config["behaviors"].values():
        network = {key: value for key, value in settings["network_settings"].items() if key == "memory"}
        settings |= auto(variant) | {"network_settings": network}
        del settings["time_horizon"]
    return config


def decisions(case: str, variant: str, options: Options) -> float:
    config, limit = untuned(race_config(case), variant), options.size(2 * peer_decisions(case), 1000)
    seeds = options.seeds or options.size((1, 2, 3), (1,))
    return median(decisions_to_target(case, config, seed, limit) for seed in seeds)


def race(options: Options) -> Iterator[Row]:
    ratios = []
    for case in options.chosen(CASES)[: options.size(None, 1)]:
        ours, theirs = decisions(case, "", options), peer_decisions(case)
        ratios.append(theirs / ours)
        yield [case, ours, theirs, ratios[-1]]
    if ratios:
        yield ["Geometric mean", "", "", geometric_mean(ratios)]


def ablations(cases: list[str], options: Options) -> Iterator[Row]:
    for variant in ["", *(options.variants or options.size(VARIANTS, VARIANTS[:1]))]:
        if ratios := [peer_decisions(case) / decisions(case, variant, options) for case in cases]:
            yield [label(variant), *ratios, geometric_mean(ratios)]


def label(variant: str) -> str:
    return f"`{variant}`" if variant else "auto"


def other_scenes(options: Options) -> Iterator[Row]:
    for name in options.chosen([*SCENES, *GYMNASIUM])[: options.size(None, 1)]:
        for variant in options.variants or [""]:
            for seed in options.seeds or [1]:
                yield [name, label(variant), seed, *learn(name, variant, seed, options)]


def learn(name: str, variant: str, seed: int, options: Options) -> Row:
    """A built-in scene keeps its own steps, rewards, memory, self-play, lessons and areas."""
    path, start = built_in_config(name), time.perf_counter()
    config = untuned(yaml.safe_load(path.read_text()), variant) if path else {"default_settings": auto(variant)}
    with trained(config, seed, env=name, callback=lambda _: options.quick) as run:
        elapsed = time.perf_counter() - start
        if path:
            return [score(name, lambda behavior: run.behaviors[behavior.name].model, options), elapsed]
        return [drillyard.evaluate(run.folder, name, 50, seed=1234).mean_return, elapsed]
