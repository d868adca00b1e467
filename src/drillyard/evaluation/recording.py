"""Records a model's or a heuristic's play as a demonstration."""

from collections.abc import Mapping, Sequence
from contextlib import closing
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
    """Writes the episodes that `evaluate` would score. With no model, a scene's heuristic plays."""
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

    with closing(play), closing(_Backlog(path, overwrite)) as backlog:
        for turn, episode in counted.follow(play):
            if len(counted.boards) > 1:
                raise DemoError(f"A file holds one behavior. Choose from {', '.join(counted.boards)} with --behavior.")
            backlog.add(turn, episode)


class _Backlog:
    """A file is one agent's, so episodes played side by side wait here, and go in one after another as they ended."""

    def __init__(self, path: str | Path, overwrite: bool) -> None:
        self.path, self.overwrite = path, overwrite
        self.parts: list[tuple[Array, Steps, Actions]] = []  # with each row's episode
        self.fresh = self.kept = 0  # rows that came since the last write, and that it left behind
        self.writer: DemoWriter | None = None

    def add(self, turn: Turn, episode: Array) -> None:
        """Copies the rows that count, so that keeping them does not keep the other agents' too."""
        actions, deciding = turn.spec.action_spec.empty_action(len(turn.steps)), ~turn.steps.ended
        actions.continuous[deciding], actions.discrete[deciding] = turn.actions.continuous, turn.actions.discrete
        rows = np.flatnonzero(episode >= 0)
        self.parts.append((episode[rows], steps := turn.steps[rows], actions[rows]))
        self.fresh += len(rows)
        if steps.ended.any():
            self.writer = self.writer or DemoWriter(self.path, turn.key, turn.spec, overwrite=self.overwrite)
            if self.fresh >= self.kept:  # A write copies every row, so one at each ending would be quadratic.
                self._write_ended(self.writer)

    def close(self) -> None:
        if self.writer:
            with self.writer:
                self._write_ended(self.writer)

    def _write_ended(self, writer: DemoWriter) -> None:
        episodes, all_steps, all_actions = zip(*self.parts, strict=True)
        episode, steps, actions = np.concatenate(episodes), Steps.join(all_steps), _join(all_actions)
        numbers, which = np.unique(episode, return_inverse=True)
        last_row = np.full(len(numbers), len(episode))  # of each episode; past the end for those that go on
        last_row[which[steps.ended]] = np.flatnonzero(steps.ended)
        ends = last_row[which]
        ended, kept = np.split(ends.argsort(kind="stable"), [np.count_nonzero(ends < len(episode))])
        self.parts, self.fresh, self.kept = [(episode[kept], steps[kept], actions[kept])], 0, len(kept)
        if len(ended):
            writer.write(steps[ended], actions[ended])


def _join(parts: Sequence[Actions]) -> Actions:
    return Actions(np.vstack([part.continuous for part in parts]), np.vstack([part.discrete for part in parts]))
