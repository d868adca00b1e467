"""Everything that a run writes into its folder."""

import contextlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from drillyard import __version__
from drillyard.config import RunSettings, dump_settings
from drillyard.errors import DrillyardError
from drillyard.learners.sac import Sac
from drillyard.training.checkpoints import Checkpoint, CheckpointWriter, as_json
from drillyard.training.events import EventFile
from drillyard.training.files import Transaction
from drillyard.training.folder import RunFolder
from drillyard.training.mlagents import keep_originals
from drillyard.training.restore import plain_spec
from drillyard.training.stats import Tally
from drillyard.training.trainer import Trainer


@dataclass
class Entry:
    trainer: Trainer
    writer: CheckpointWriter
    events: EventFile | None = None


class Archive:
    """Writes nothing until the first `save`."""

    def __init__(self, settings: RunSettings, folder: RunFolder, *, resuming: bool, from_mlagents: bool) -> None:
        self.settings, self.folder, self.from_mlagents = settings, folder, from_mlagents
        self.entries: dict[str, Entry] = {}
        self.status: dict[str, Any] = {}  # A resumed run keeps the entries of behaviors that have not yet appeared.
        with contextlib.suppress(
            OSError, ValueError, TypeError
        ):  # It is only a report; the checkpoints hold the state.
            self.status |= json.loads((folder.path / "run_logs/training_status.json").read_bytes()) if resuming else {}

    def add(self, trainer: Trainer, resumed: Checkpoint | None) -> None:
        writer = CheckpointWriter(self.folder.path, trainer.name, trainer.settings.keep_checkpoints, resumed)
        self.entries[trainer.name] = Entry(trainer, writer)

    def _settings_text(self, names: Collection[str] = ()) -> str:
        behaviors = self.settings.behaviors | {name: entry.trainer.settings for name, entry in self.entries.items()}
        chosen = {name: behaviors[name] for name in names or behaviors}
        return dump_settings(self.settings.model_copy(update={"behaviors": chosen}))

    def save(
        self,
        shared: dict[str, Any],
        leagues: Mapping[str, dict[str, Any]],
        timers: dict[str, Any],
        *,
        numbered: Collection[str] = (),
        models: bool = True,
    ) -> None:
        """Saves every behavior, with the run's `shared` state in each. Those in `numbered` keep a numbered copy."""
        self.folder.begin()
        if self.from_mlagents:
            keep_originals(self.folder.path)
        faults: list[DrillyardError] = []
        with Transaction() as files:
            for name, entry in self.entries.items():
                try:  # One behavior that has diverged must not cost the others their progress.
                    state = self._state(entry.trainer) | {"run": shared, "league": leagues.get(name)}
                except DrillyardError as fault:
                    faults.append(fault)
                    continue
                model, learner = None, entry.trainer.learner
                try:
                    model = entry.trainer.export() if models else None
                except DrillyardError as fault:
                    faults.append(fault)
                keeps_replay = isinstance(learner, Sac) and learner.hyperparameters.save_replay_buffer
                replay = learner.replay if isinstance(learner, Sac) and keeps_replay and learner.replay.steps else None
                entry.writer.write(files, state, model, replay, numbered=name in numbered and model is not None)
                self.status[name] = entry.writer.status() | ({"elo": leagues[name]["elo"]} if name in leagues else {})
            self._write_reports(files, shared["lessons"], timers)
        for name, entry in self.entries.items():
            entry.writer.committed()
            entry.events = entry.events or EventFile(
                entry.writer.folder, entry.trainer.step, self._settings_text([name])
            )
        if faults:
            raise faults[0]

    @staticmethod
    def _state(trainer: Trainer) -> dict[str, Any]:
        return trainer.state_dict() | {
            "spec": plain_spec(trainer.setup.spec),
            "trainer_type": trainer.settings.trainer_type,
            "network_settings": trainer.settings.network_settings.model_dump(),
            "reward": trainer.recent_return,
        }

    def _write_reports(self, files: Transaction, lessons: Mapping[str, int], timers: dict[str, Any]) -> None:
        for name, lesson in lessons.items():
            self.status[name] = (self.status[name] if name in self.entries and name in self.status else {}) | {
                "lesson_num": lesson
            }
        versions = {"mlagents_version": f"drillyard {__version__}", "torch_version": str(torch.__version__)}
        self.status["metadata"] = {"stats_format_version": "0.3.0", **versions}
        files.write(self.folder.path / "configuration.yaml", self._settings_text().encode())
        files.write(self.folder.path / "run_logs/training_status.json", as_json(self.status))
        files.write(self.folder.path / "run_logs/timers.json", as_json(timers))

    def summarise(self, name: str, step: int, tallies: Mapping[str, Tally]) -> None:
        if events := self.entries[name].events:
            events.write(step, tallies)
