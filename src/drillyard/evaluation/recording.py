"""Records a model's or a heuristic's play as a demonstration."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from drillyard.config import load_settings
from drillyard.demos import DemoWriter
from drillyard.errors import DemoError
from drillyard.evaluation.episodes import PATIENCE, Episodes
from drillyard.evaluation.playback import Models, Turn, play_heuristics, play_models, with_drawn_seed
from drillyard.evaluation.scores import with_game
from drillyard.steps import Actions, Array, Steps
from drillyard.wire.demo_writer import check_destination


def record_demo(
    path: str | Path,
    model: str | Path | None,
    env: str | Path | None = None,
    episodes: int = 10,
    *,
    behavior: str | None = None,
    overwrite: bool = False,
    seed: int | None = None,
    deterministic: bool = False,
    patience: int = PATIENCE,
    overrides: Mapping[str, Any] | None = None,
) -> None:
    """Writes the episodes that `evaluate` would score, each as it ends. With no model, a scene's heuristic plays."""
    check_destination(Path(path), overwrite)
    counted = Episodes(episodes, patience, only=behavior)
    overrides = with_game(overrides, env, seed)
    if model is not None:
        models = Models(model)
        play = play_models(models, models.settings(overrides), deterministic)
    else:
        settings = with_drawn_seed(load_settings(None, overrides))
        if (scene := settings.env_settings.env_path) is None:
            raise DemoError("Name a model to record, or give --env a Python scene to record its heuristic.")
        play = play_heuristics(scene, settings)

    unfinished: dict[int, list[tuple[Steps, Actions]]] = defaultdict(list)
    writer = None
    with closing(play), ExitStack() as stack:
        for turn, episode in counted.follow(play):
            if len(counted.boards) > 1:
                raise DemoError(f"A file holds one behavior. Choose from {', '.join(counted.boards)} with --behavior.")
            for number, step, action in _rows(turn, episode):
                unfinished[number].append((step, action))
                if step.ended[0]:  # A file is one agent's, so episodes played side by side go in one after another.
                    writer = writer or stack.enter_context(DemoWriter(path, turn.key, turn.spec, overwrite=overwrite))
                    steps, actions = zip(*unfinished.pop(number), strict=True)
                    continuous, discrete = [each.continuous for each in actions], [each.discrete for each in actions]
                    writer.write(Steps.join(steps), Actions(np.concatenate(continuous), np.concatenate(discrete)))


def _rows(turn: Turn, episode: Array) -> Iterable[tuple[int, Steps, Actions]]:
    """Yields copies of the rows that count, so that keeping them does not keep the other agents' too."""
    actions, deciding = turn.spec.action_spec.empty_action(len(turn.steps)), ~turn.steps.ended
    actions.continuous[deciding], actions.discrete[deciding] = turn.actions.continuous, turn.actions.discrete
    for row in np.argwhere(episode >= 0):
        yield episode[row].item(), turn.steps[row], actions[row]
