"""A behavior's checkpoint files: reading the newest whole one, and writing the next."""

import io
import logging
import time
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from drillyard.errors import RunError
from drillyard.names import BEST, folder_name
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec, ObservationType
from drillyard.training.saving.files import Transaction
from drillyard.training.saving.folder import NEWEST, PREVIOUS, numbered_files

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


class DamagedError(RunError):
    """A file is not a whole checkpoint."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: dict[str, Any]

    @property
    def from_mlagents(self) -> bool:
        return "format" not in self.state


def shared_state(
    saves: int = 0, seed: int | None = None, lessons: Mapping[str, int] | None = None, team: int | None = None
) -> dict[str, Any]:
    """What belongs to a run as a whole. Every behavior's checkpoint has a copy, under `run`."""
    return {"saves": saves, "seed": seed, "lessons": dict(lessons or {}), "team": team}


def plain_spec(spec: BehaviorSpec) -> dict[str, Any]:
    sensors = [
        {"shape": [*map(int, s.shape)], "type": s.observation_type.value, "name": s.name}
        for s in spec.observation_specs
    ]
    branches = [*map(int, spec.action_spec.discrete_branches)]
    return {"sensors": sensors, "continuous": int(spec.action_spec.continuous_size), "branches": branches}


def saved_spec(plain: dict[str, Any]) -> BehaviorSpec:
    sensors = (ObservationSpec(tuple(s["shape"]), (), ObservationType(s["type"]), s["name"]) for s in plain["sensors"])
    return BehaviorSpec(tuple(sensors), ActionSpec(plain["continuous"], tuple(plain["branches"])))


def model_path(run: Path, behavior: str) -> Path:
    return run / f"{folder_name(behavior)}.onnx"


def read_checkpoint(path: Path) -> Checkpoint:
    """Reads a file of drillyard's or ML-Agents'. Only tensors and plain data are loaded, never code."""
    if not path.is_file():
        raise DamagedError(f"The checkpoint {path} does not exist.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # Torch writes checksums, but does not look at them.
                raise zipfile.BadZipFile
        state = torch.load(path, map_location="cpu", weights_only=True)
        newer = state.get("format", 0) > FORMAT_VERSION
        tensors = {} if newer else state["learner" if "format" in state else "Policy"]
        finite = all(tensor.isfinite().all() for tensor in tensors.values())
    except PermissionError as error:  # Going back to an older one would lose progress for nothing.
        raise RunError(f"Cannot read {path}: {error.strerror}. Allow access to it.") from error
    except Exception as error:  # A damaged file can fail in any part of the unpickler.
        raise DamagedError(f"{path} is damaged, or is not a checkpoint of drillyard or ML-Agents.") from error
    if newer:
        raise RunError(f"{path} was written by a newer drillyard, in format {state['format']}. Upgrade drillyard.")
    if not finite:
        raise DamagedError(f"{path} holds weights that are not finite.")
    return Checkpoint(path, state)


def read_newest(folder: Path) -> Checkpoint | None:
    """Returns the newest whole checkpoint in a behavior's folder, or None if there has never been one."""
    older = [*folder.glob(PREVIOUS), *reversed(numbered_files(folder, ".pt"))]
    if not older and not (folder / NEWEST).exists():
        return None
    try:
        return read_checkpoint(folder / NEWEST)
    except DamagedError as error:
        whole = []
        for path in older:
            with suppress(DamagedError):
                whole.append(read_checkpoint(path))
                if path.name != PREVIOUS:
                    break
        if folder.with_name(f"{folder.name}.onnx").exists():  # Going back to the start would replace a trained model.
            whole = [found for found in whole if not found.state.get("untrained")]
        if not whole:
            raise RunError(f"{error} There is no older one. Restore it from a backup, or start a new run.") from error
        checkpoint = max(whole, key=lambda found: found.state.get("step", 0))
        logger.warning("%s Falling back to %s.", error, checkpoint.path)
        return checkpoint


def read_run(run: Path) -> dict[str, Checkpoint]:
    """Returns the newest whole checkpoint of each behavior of a run, by the name of its folder."""
    found = {folder.name: read_newest(folder) for folder in sorted(run.iterdir()) if folder.is_dir()}
    return {name: checkpoint for name, checkpoint in found.items() if checkpoint}


class CheckpointWriter:
    """Writes one behavior's files, and prunes the numbered ones that it wrote itself."""

    def __init__(self, run: Path, behavior: str, keep: int, resumed: Checkpoint | None) -> None:
        self.name, self.keep = folder_name(behavior), keep
        self.folder, self.model_path = run / self.name, model_path(run, behavior)
        self.best_path = run / f"{self.name}{BEST}.onnx"
        self.history: list[dict[str, Any]] = resumed.state.get("history", []) if resumed else []
        self.kept = self.history  # what `history` becomes if the files that are being written take their places
        self.untrained: bool = resumed.state.get("untrained", False) if resumed else True  # No model is written yet.
        self.newest_is_whole = resumed is None or resumed.path.name == NEWEST

    def _numbered(self, step: int, suffix: str) -> Path:
        return self.folder / f"{self.name}-{step}{suffix}"

    def write(self, files: Transaction, state: dict[str, Any], model: bytes | None, *, numbered: bool) -> None:
        """With a model and `numbered`, both are also kept under their step."""
        step, self.kept = state["step"], self.history
        self.untrained &= model is None
        if model and numbered:
            entry = {"steps": step, "reward": state["reward"], "creation_time": time.time()}
            self.kept = [*(old for old in self.history if old["steps"] != step), entry][-max(self.keep, 0) :]
        buffer = io.BytesIO()
        torch.save({"format": FORMAT_VERSION, **state, "history": self.kept, "untrained": self.untrained}, buffer)
        # Should the process die between these two moves, the fallback finds the old file.
        old_to = self.folder / (PREVIOUS if self.newest_is_whole else f"{NEWEST}.damaged")
        files.write(self.folder / NEWEST, buffer.getvalue(), old_to=old_to)
        if model and numbered:
            files.write(self._numbered(step, ".pt"), buffer.getvalue())
            files.write(self._numbered(step, ".onnx"), model)
        if model:
            files.write(self.model_path, model)

    def committed(self) -> None:
        for step in {entry["steps"] for entry in self.history} - {entry["steps"] for entry in self.kept}:
            for suffix in ".pt", ".onnx":
                with suppress(OSError):
                    self._numbered(int(step), suffix).unlink()
        self.history, self.newest_is_whole = self.kept, True

    def status(self) -> dict[str, Any]:
        """The behavior's entry in `training_status.json`, with ML-Agents' spelling."""
        entries = [
            {
                **entry,
                "file_path": str(self._numbered(entry["steps"], ".onnx")),
                "auxillary_file_paths": [str(self._numbered(entry["steps"], ".pt"))],
            }
            for entry in self.kept
        ]
        final = {"final_checkpoint": entries[-1] | {"file_path": str(self.model_path)}} if entries else {}
        return {"checkpoints": entries, **final}
