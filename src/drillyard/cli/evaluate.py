"""`drillyard evaluate`."""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from drillyard.config import add_flags, flag_overrides
from drillyard.config.run import EngineSettings

if TYPE_CHECKING:
    from drillyard.evaluation import Evaluation, Score

MODEL_HELP = "an .onnx file, or a run's folder such as results/ppo"
GAME_KEYS = {"env_path", "env_args", "base_port", "num_areas", "timeout_wait", "seed", "float_image_order"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_play_flags(parser, episodes=100)


def add_play_flags(parser: argparse.ArgumentParser, episodes: int) -> None:
    parser.add_argument(
        "--episodes", metavar="N", type=int, default=episodes, help="per behavior (default: %(default)s)"
    )
    add_game_flags(parser)


def add_game_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--patience", metavar="N", type=int, help="steps to wait for an episode to start or end")
    add_flags(parser, {*GAME_KEYS, *EngineSettings.model_fields, "deterministic", "debug"} - {"no_graphics_monitor"})


def play_options(arguments: argparse.Namespace) -> dict[str, Any]:
    typed = {
        key: value
        for key in ("episodes", "patience", "deterministic")
        if (value := getattr(arguments, key, None)) is not None
    }
    return {**typed, "overrides": flag_overrides(arguments)}


def run(arguments: argparse.Namespace) -> None:
    from drillyard.evaluation import evaluate

    print_result(lambda: evaluate(arguments.model, **play_options(arguments)), _describe, arguments.json)


def print_result(play: Callable[[], Any], describe: Callable[[Any], str], as_json: bool) -> None:
    # A scene written in Python may print, which must not end up among the JSON.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = play()
    print(json.dumps(dataclasses.asdict(result), indent=2) if as_json else describe(result))


def _describe(result: "Evaluation") -> str:
    scores = [*result.behaviors.items(), *[("All behaviors", result)] * (len(result.behaviors) > 1)]
    return "\n".join(f"{name}: {_describe_score(score)}" for name, score in scores)


def _describe_score(score: "Score") -> str:
    interval = " (95% interval {:.3f} to {:.3f})".format(*score.interval) if score.interval else ""
    return (
        f"mean return {score.mean_return:.3f}{interval}, mean length {score.mean_length:.1f}, episodes {score.episodes}"
    )
