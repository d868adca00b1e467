"""Everything that a run writes into its folder."""

import json
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from drillyard import __version__
from drillyard.config import RunSettings, dump_settings
from drillyard.errors import ModelError, RunError
from drillyard.training.loading.mlagents import STATUS, keep_originals
from drillyard.training.reporting.events import EventFile
from drillyard.training.reporting.stats import Tally
from drillyard.training.saving.checkpoints import Checkpoint, CheckpointWriter, model_path, plain_spec
from drillyard.training.saving.files import BusyError, Transaction
from drillyard.training.saving.folder import RunFolder
from drillyard.training.saving.replays import write_replay
from drillyard.training.standing import Best
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


@dataclass
class Entry:
    trainer: Trainer
    writer: CheckpointWriter
    first_step: int
    events: EventFile | None = None
    exported: tuple[Best, bytes] | None = None

    def models(self) -> tuple[bytes, bytes]:
        """The latest model and the best. Until there is a score to go by, they are the same."""
        latest = self.trainer.export()
        if (best := self.trainer.standing.best) is None:
            return latest, latest
        if self.exported is None or self.exported[0] is not best:
            self.exported = best, self.trainer.export_snapshot(best.weights)
        return latest, self.exported[1]

    def best_status(self) -> dict[str, Any]:
        if (best := self.trainer.standing.best) is None:
            return {}
        found = {"steps": best.step, "score": best.score, "measure": self.trainer.standing.measure}
        return {"best_model": found | {"file_path": str(self.writer.best_path)}}


class Archive:
    """Writes nothing until the first `save`."""

    def __init__(self, settings: RunSettings, folder: RunFolder, *, resuming: bool, from_mlagents: bool) -> None:
        self.settings, self.folder, self.from_mlagents = settings, folder, from_mlagents
        self.entries: dict[str, Entry] = {}
        self.status: dict[str, Any] = {}
        self.configuration = b""  # Making it takes as long as the rest of a small save, and only `add` changes it.
        if resuming:  # It keeps the entries of behaviors that have not appeared yet.
            with suppress(OSError, ValueError, AttributeError):  # It is only a report; checkpoints hold the state.
                old = json.loads((folder.path / STATUS).read_bytes())
                self.status = {name: entry for name, entry in old.items() if isinstance(entry, dict)}

    def add(self, trainer: Trainer, resumed: Checkpoint | None) -> None:
        writer = CheckpointWriter(self.folder.path, trainer.name, trainer.settings.keep_checkpoints, resumed)
        for other, entry in self.entries.items():
            if _places(writer) & _places(entry.writer):
                raise RunError(f"The behaviors {other} and {trainer.name} would share their files. Rename one.")
        self.entries[trainer.name] = Entry(trainer, writer, trainer.step)
        self.configuration = b""

    def save(
        self,
        shared: dict[str, Any],
        leagues: Mapping[str, dict[str, Any]],
        timers: dict[str, Any],
        *,
        numbered: Collection[str] = (),
        models: bool = True,
    ) -> None:
        """Saves every behavior, with the run's `shared` state in each. Those in `numbered` keep a numbered copy.

        One behavior's fault does not cost the others their progress: it is raised once they are saved.
        """
        faults: list[Exception] = []
        states: dict[str, dict[str, Any]] = {}
        exports: dict[str, tuple[bytes, bytes]] = {}
        for name, entry in self.entries.items():
            try:
                states[name] = _state(entry.trainer) | {"run": shared, "league": leagues.get(name)}
                exports |= {name: entry.models()} if models else {}
            except Exception as fault:
                faults.append(fault)
                if isinstance(fault, ModelError) and not entry.trainer.acts_soundly():
                    del states[name]
                    faults[-1] = entry.trainer.diverged()
        try:
            if states:
                self._write(states, exports, numbered, shared["lessons"], timers)
        finally:
            if faults:
                raise faults[0]

    def announce(self) -> None:
        """Says where the models are."""
        for entry in self.entries.values():
            logger.info("Saved %s at step %d.", entry.writer.model_path, entry.trainer.step)
            if best := (standing := entry.trainer.standing).best:
                message = "Saved %s from step %d, where the %s was %.3f."
                logger.info(message, entry.writer.best_path, best.step, standing.measure, best.score)

    def summarise(self, name: str, step: int, tallies: Mapping[str, Tally]) -> None:
        if events := self.entries[name].events:
            events.write(step, tallies)

    def _write(
        self,
        states: Mapping[str, dict[str, Any]],
        exports: Mapping[str, tuple[bytes, bytes]],
        numbered: Collection[str],
        lessons: Mapping[str, int],
        timers: dict[str, Any],
    ) -> None:
        run = self.folder.path
        if self.from_mlagents:
            keep_originals(run)
        try:
            with Transaction() as files:
                for name, state in states.items():
                    entry, league = self.entries[name], state["league"]
                    latest, best = exports.get(name, (None, None))
                    entry.writer.write(files, state, latest, numbered=name in numbered)
                    if best:
                        files.write(entry.writer.best_path, best)
                    write_replay(files, entry.writer.folder, entry.trainer.learner)
                    rating = {"elo": league["elo"]} if league else {}
                    self.status[name] = entry.writer.status() | entry.best_status() | rating
                self.configuration = self.configuration or self._settings_text().encode()
                files.write(run / "configuration.yaml", self.configuration)
                files.write(run / STATUS, _as_json(self._status(lessons)))
                files.write(run / "run_logs/timers.json", _as_json(timers))
                self.folder.begin(model_path(run, name) for name in [*self.settings.behaviors, *self.entries])
        except BusyError:
            self._committed(states)
            raise
        self._committed(states)

    def _committed(self, names: Collection[str]) -> None:
        for name in names:
            entry = self.entries[name]
            entry.writer.committed()
            entry.events = entry.events or EventFile(entry.writer.folder, entry.first_step, self._settings_text([name]))

    def _status(self, lessons: Mapping[str, int]) -> dict[str, Any]:
        parameters = {name: self.status.get(name, {}) | {"lesson_num": lesson} for name, lesson in lessons.items()}
        versions = {"mlagents_version": f"drillyard {__version__}", "torch_version": str(torch.__version__)}
        return self.status | parameters | {"metadata": {"stats_format_version": "0.3.0", **versions}}

    def _settings_text(self, names: Collection[str] = ()) -> str:
        """Unlike ML-Agents', it leaves out `force` and `resume`, so that training from it can harm no run."""
        behaviors = self.settings.behaviors | {name: entry.trainer.settings for name, entry in self.entries.items()}
        start = self.settings.checkpoint_settings.replace(force=False, resume=False)
        changes = {"behaviors": {name: behaviors[name] for name in names or behaviors}, "checkpoint_settings": start}
        return dump_settings(self.settings.replace(**changes))


def _places(writer: CheckpointWriter) -> set[str]:
    names = writer.name, writer.model_path.name, writer.best_path.name
    return {name.casefold() for name in names}  # Windows and macOS ignore case.


def _state(trainer: Trainer) -> dict[str, Any]:
    return trainer.state_dict() | {
        "spec": plain_spec(trainer.setup.spec),
        "trainer_type": trainer.settings.trainer_type,
        "network_settings": trainer.settings.network_settings.model_dump(),
        "signals": list(trainer.learner.rewards.settings),
        "export": trainer.export_options,
        "reward": trainer.recent_return,
        "returns": trainer.recent_returns.tolist(),
    }


def _as_json(content: object) -> bytes:
    return json.dumps(content, indent=4).encode()
