"""Where a run's time went, and what would shorten it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from drillyard.catalog import names_a_scene
from drillyard.report.settings import Settings

# Each phase's nodes in drillyard's timers.json and in ML-Agents'.
NODES = {
    "Game": ("game", "env_step"),
    "Acting": ("acting", "SubprocessEnvManager._take_step"),
    "Learning": ("learning", "trainer_advance"),
    "Saving": ("saving", "RLTrainer._checkpoint", "TrainerController._save_models"),
    "Starting": ("starting", "run_training.setup", "TrainerController._reset_env"),
    "Other": (),
}
WORTH_ADVICE = {"Game": 0.3, "Acting": 0.3, "Learning": 0.3, "Saving": 0.1, "Starting": 0.3}  # shares of the time

_PHASE_OF = {node: phase for phase, nodes in NODES.items() for node in nodes}


class Advice(NamedTuple):
    phase: str
    share: float
    remedies: list[str]  # with `code` between backticks


def phase_seconds(tree: Mapping[str, Any]) -> dict[str, float]:
    """Charges each node's own time to the nearest phase above it. Work beside the main loop costs it nothing."""
    seconds = dict.fromkeys(NODES, 0.0)

    def charge(node: Mapping[str, Any], phase: str) -> None:
        children = {name: child for name, child in node.get("children", {}).items() if not child.get("is_parallel")}
        seconds[phase] += max(node["total"] - sum(child["total"] for child in children.values()), 0.0)
        for name, child in children.items():
            charge(child, _PHASE_OF.get(name, phase))

    charge(tree, "Other")
    if not 0 < sum(seconds.values()) < math.inf:
        raise ValueError("The timers hold no time.")
    return seconds


def advise(seconds: Mapping[str, float], settings: Settings) -> list[Advice]:
    """For each phase that takes much of the time, largest first, the remedies that the run does not use yet."""
    shares = {phase: seconds[phase] / sum(seconds.values()) for phase in WORTH_ADVICE}
    remedies = {
        "Game": list(_for_the_game(settings)),
        "Acting": [
            "Put more training areas in the scene (`--num-areas`, if it replicates them). "
            "Deciding for many agents at once costs little more than for one.",
            "Use fewer observations, smaller images or fewer `hidden_units`.",
        ],
        "Learning": list(_for_learning(settings)),
        "Saving": ["Raise `checkpoint_interval`, or give `--results-dir` a local disk that is not synced or scanned."],
        "Starting": ["This cost is paid once, so it fades in a longer run."],
    }
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    return [Advice(phase, shares[phase], remedies[phase]) for phase in ranked if shares[phase] >= WORTH_ADVICE[phase]]


def _for_the_game(settings: Settings) -> Iterator[str]:
    game = settings.get(("env_settings", "env_path"))
    if settings and game is None:
        yield "Train in a build (`--env`) instead of the Editor. It runs faster, and `--num-envs` runs several."
    else:
        yield "Run more players with `--num-envs`, while the machine has cores to spare."
    if game and not names_a_scene(game) and settings.get(("engine_settings", "no_graphics")) == "false":
        yield "Add `--no-graphics`, unless the agents see through cameras."
    if game is None or not names_a_scene(game):
        yield "Raise `--time-scale`, as far as the physics stays the same."
    yield "Put more training areas in the scene, so that each frame serves more agents."


def _for_learning(settings: Settings) -> Iterator[str]:
    used = {(path[2], text) for path, text in settings.items() if path[0] == "behaviors" and len(path) == 3}
    if ("threaded", "true") not in used:
        yield "Set `threaded: true`, so that the game plays on during updates. A seed then no longer repeats the run."
    if ("trainer_type", "sac") in used:
        yield "Raise `steps_per_update`, and check that the curve against time improves."
    if used & {("trainer_type", "ppo"), ("trainer_type", "poca")}:
        yield "Raise `batch_size` or lower `num_epoch`, and check that the curve against time improves."
    if not settings.get(("torch_settings", "device"), "").startswith("cuda"):
        yield "For cameras or large networks, learn on a GPU: `--torch-device cuda` says if PyTorch cannot find one."
