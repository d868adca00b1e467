"""`drillyard clone`."""

import argparse
import json
from dataclasses import asdict

from drillyard.config import add_flags, flag_overrides, load_settings
from drillyard.errors import ConfigError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("demos", metavar="DEMOS", help="a .demo file, or a folder of them")
    parser.add_argument("config", metavar="CONFIG", nargs="?", help="a trainer configuration, for the network's shape")
    parser.add_argument("--behavior", metavar="NAME", help="the behavior's name, if not the recorded one")
    parser.add_argument("--holdout", type=float, default=0.1, metavar="SHARE", help="of the episodes. Default: 0.1.")
    parser.add_argument(
        "--epochs", type=int, metavar="N", help="Default: 2,000 gradient steps' worth, and at least 10."
    )
    parser.add_argument("--learning-rate", type=float, default=1e-3, metavar="N", help="at the start. Default: 0.001.")
    parser.add_argument("--run-id", default="clone", help="the folder within the results folder. Default: clone.")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_flags(parser, only={"results_dir", "force", "seed", "float_image_order", "device", "debug"})


def run(arguments: argparse.Namespace) -> None:
    if not 0 <= arguments.holdout < 1:
        raise ConfigError(f"--holdout must be at least 0 and below 1, but is {arguments.holdout}.")
    if arguments.epochs is not None and arguments.epochs < 1:
        raise ConfigError(f"--epochs must be at least 1, but is {arguments.epochs}.")
    if not 0 < arguments.learning_rate <= 1:
        raise ConfigError(f"--learning-rate must be above 0 and at most 1, but is {arguments.learning_rate}.")
    # The file is usually that of the training to come, whose way of starting must not apply to this folder.
    overrides, start = flag_overrides(arguments), dict.fromkeys(["resume", "load_model", "force", "inference"], False)
    overrides["checkpoint_settings"] = {**start, "initialize_from": None, **overrides["checkpoint_settings"]}
    settings = load_settings(arguments.config, overrides)

    from drillyard.training.clone import clone

    options = {name: getattr(arguments, name) for name in ("behavior", "holdout", "epochs", "learning_rate")}
    result = clone(arguments.demos, settings, **options)
    if arguments.json:
        print(json.dumps(asdict(result), default=str))
        return
    for title, grade in ("Learned from", result.training), ("Held out", result.held_out):
        if grade:
            figures = [f"{title} {grade.episodes} episodes, {grade.steps} steps."]
            figures += [] if grade.accuracy is None else [f"Choices that agree: {grade.accuracy:.1%}."]
            figures += [] if grade.mean_error is None else [f"Mean continuous error: {grade.mean_error:.3f}."]
            print(*figures)
    print(f"Saved {result.model}. To train on from it, add --initialize-from {arguments.run_id} to drillyard train.")
