"""What a run starts from: nothing, its own checkpoints, or those of another run."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

from drillyard.config import RunSettings
from drillyard.errors import RunError
from drillyard.names import folder_name
from drillyard.training.loading.mlagents import with_progress
from drillyard.training.saving.checkpoints import Checkpoint, model_path, read_checkpoint, read_run, shared_state
from drillyard.training.saving.folder import RunFolder, find_run

logger = logging.getLogger(__name__)


class Origins:
    """Reads every checkpoint that the run may need, so that a bad one is found before any player starts."""

    def __init__(self, settings: RunSettings, folder: RunFolder) -> None:
        self.settings, chosen = settings, settings.checkpoint_settings
        self.run: Path | None = None
        if chosen.resume:
            self.run = folder.path
        elif chosen.initialize_from:
            self.run = find_run(Path(chosen.results_dir), chosen.initialize_from, "--initialize-from")
        self.newest = read_run(self.run) if self.run else {}
        self.resuming = chosen.resume and bool(self.newest)
        self.from_mlagents = self.resuming and any(checkpoint.from_mlagents for checkpoint in self.newest.values())
        if self.resuming:
            self.newest = {name: with_progress(c) if c.from_mlagents else c for name, c in self.newest.items()}
        elif chosen.resume and not folder.occupied and not chosen.inference:
            logger.warning("%s was stopped before its first checkpoint, so it starts from step 0.", folder.path)
            self.run = None
        self.named = {name: self._init_path(name) for name in settings.behaviors if not self.resuming}
        if self.run and not self.newest and (chosen.resume or not any(self.named.values())):
            raise RunError(f"{self.run} has no checkpoint to start from. Check the run's id, or start a new run.")

    def _init_path(self, behavior: str) -> Checkpoint | None:
        if (typed := self.settings.behavior(behavior).init_path) is None:
            return None
        path = Path(typed)
        return read_checkpoint(self.run / folder_name(behavior) / path if self.run and path.name == typed else path)

    @property
    def shared(self) -> dict[str, Any]:
        """The newest copy of the resumed run's `shared_state`."""
        copies = [checkpoint.state["run"] for checkpoint in self.newest.values() if self.resuming]
        return max(copies, key=lambda copy: copy["saves"], default=shared_state())

    @property
    def first_serial(self) -> int:
        """Added to the players' seeds, so that a resumed game does not replay the episodes that the run began with."""
        return int(self.shared["saves"]) * self.settings.env_settings.num_envs

    def unfinished(self, met: Collection[str]) -> list[str]:
        """The resumed behaviors that have steps left to train, and are not among those that have appeared."""
        listed = {folder_name(name): section for name, section in self.settings.behaviors.items()}
        absent = self.newest.keys() - set(map(folder_name, met)) if self.resuming else ()
        sections = {name: listed.get(name, self.settings.default_settings) for name in sorted(absent)}
        return [name for name, own in sections.items() if own and self.newest[name].state["step"] <= own.max_steps]

    def take(self, behavior: str, met: set[str]) -> tuple[Checkpoint | None, bool]:
        """Returns the behavior's checkpoint, and whether it resumes from it. `met` are those that have appeared."""
        newest = self.newest.get(folder_name(behavior))
        if self.resuming and newest:
            return newest, True
        if self.resuming and self.run and (model := model_path(self.run, behavior)).exists():
            raise RunError(
                f"{self.run} has no checkpoint for {behavior}, and starting it afresh would replace {model.name}. "
                "Restore its folder from a backup, or move the model away."
            )
        if checkpoint := self.named.pop(behavior, None) or self._init_path(behavior) or newest:
            return checkpoint, False
        if self.settings.checkpoint_settings.inference:
            raise RunError(f"--inference has no model for {behavior}. Name its run with --resume or --initialize-from.")
        if self.run:
            # A behavior may be new to the game, but not if the saved ones have all vanished from it.
            if not {folder_name(name) for name in met | self.settings.behaviors.keys()} & self.newest.keys():
                raise RunError(
                    f"{self.run} has checkpoints for {', '.join(self.newest)}, but the game's behavior is {behavior}. "
                    "Give it its old name again, or name the checkpoint in its init_path."
                )
            logger.warning("%s has no checkpoint for %s, which starts untrained.", self.run, behavior)
        return None, False
