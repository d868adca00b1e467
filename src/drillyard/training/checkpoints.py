"""A behavior's checkpoint files: reading the newest whole one, and writing the next."""

import io
import json
import logging
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from drillyard.config.names import folder_name
from drillyard.errors import RunError
from drillyard.experience.replay import Replay
from drillyard.learners.sac import Sac
from drillyard.training.files import Transaction

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
NEWEST, PREVIOUS, REPLAY = "checkpoint.pt", "previous.pt", "replay.npz"


class DamagedError(RunError):
    """A file is not a whole checkpoint."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: dict[str, Any]

    @property
    def from_mlagents(self) -> bool:
        return "format" not in self.state


def read_checkpoint(path: Path) -> Checkpoint:
    """Reads a file of drillyard's or ML-Agents'. Only tensors and plain data are loaded, never code."""
    if not path.is_file():
        raise DamagedError(f"The checkpoint {path} does not exist.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # Torch writes checksums, but does not look at them.
                raise zipfile.BadZipFile
        state = torch.load(path, map_location="cpu", weights_only=True)
        tensors = state["learner" if "format" in state else "Policy"]
        finite = all(tensor.isfinite().all() for tensor in tensors.values())
    except Exception as error:  # A damaged file can fail in any part of the unpickler.
        raise DamagedError(f"{path} is damaged, or is not a checkpoint of drillyard or ML-Agents.") from error
    if state.get("format", 0) > FORMAT_VERSION:
        raise RunError(f"{path} was written by a newer drillyard, in format {state['format']}. Upgrade drillyard.")
    if not finite:
        raise DamagedError(f"{path} holds weights that are not finite.")
    return Checkpoint(path, state)


def read_newest(folder: Path) -> Checkpoint | None:
    """Returns the newest whole checkpoint in a behavior's folder, or None if there has never been one."""
    numbered = {path: int(step) for path in folder.glob("*-*.pt") if (step := path.stem.rpartition("-")[2]).isdecimal()}
    older = [*folder.glob(PREVIOUS), *sorted(numbered, key=numbered.__getitem__, reverse=True)]
    if not older and not (folder / NEWEST).exists():
        return None
    try:
        return read_checkpoint(folder / NEWEST)
    except DamagedError as error:
        whole = []
        for path in older:
            with suppress(DamagedError):
                whole.append(read_checkpoint(path))
            if whole and whole[-1].path in numbered:
                break
        if not whole:
            raise RunError(f"{error} There is no older one. Restore it from a backup, or start a new run.") from error
        checkpoint = max(whole, key=lambda found: found.state.get("step", 0))
        logger.warning("%s Falling back to %s.", error, checkpoint.path)
        return checkpoint


def read_run(run: Path) -> dict[str, Checkpoint]:
    """Returns the newest whole checkpoint of each behavior of a run, by the name of its folder."""
    found = {folder.name: read_newest(folder) for folder in sorted(run.iterdir()) if folder.is_dir()}
    return {name: checkpoint for name, checkpoint in found.items() if checkpoint}


def load_replay(folder: Path, learner: Sac) -> None:
    try:
        with np.load(folder / REPLAY, allow_pickle=False) as file:
            state = dict(file)
    except Exception as error:  # As for a checkpoint.
        logger.warning("The replay starts empty, since %s cannot be read: %s", folder / REPLAY, error)
    else:
        learner.replay.load_state_dict(state)


class CheckpointWriter:
    """Writes one behavior's files, and prunes the numbered ones that it wrote itself."""

    def __init__(self, run: Path, behavior: str, keep: int, resumed: Checkpoint | None) -> None:
        self.name, self.keep = folder_name(behavior), keep
        self.folder, self.model_path = run / self.name, run / f"{self.name}.onnx"
        self.history: list[dict[str, Any]] = resumed.state.get("history", []) if resumed else []
        self.newest_is_whole = resumed is None or resumed.path.name == NEWEST
        self.pruned: list[dict[str, Any]] = []

    def _numbered(self, step: int, suffix: str) -> Path:
        return self.folder / f"{self.name}-{step}{suffix}"

    def write(
        self, files: Transaction, state: dict[str, Any], model: bytes | None, replay: Replay | None, *, numbered: bool
    ) -> None:
        step = state["step"]
        if numbered:
            entry = {"steps": step, "reward": state["reward"], "creation_time": time.time()}
            history = [*(old for old in self.history if old["steps"] != step), entry]
            kept = history[-self.keep :] if self.keep > 0 else history
            self.history, self.pruned = kept, history[: len(history) - len(kept)]
        buffer = io.BytesIO()
        torch.save({"format": FORMAT_VERSION, **state, "history": self.history}, buffer)
        # Should the process die between these moves, the fallback finds either file.
        old_to = self.folder / (PREVIOUS if self.newest_is_whole else f"{NEWEST}.damaged")
        files.write(self.folder / NEWEST, buffer.getvalue(), old_to=old_to)
        if replay:
            files.write(self.folder / REPLAY, lambda file: np.savez(file, **replay.state_dict()))  # type: ignore[arg-type]
        if model:
            files.write(self.model_path, model)
        if model and numbered:
            files.write(self._numbered(step, ".pt"), buffer.getvalue())
            files.write(self._numbered(step, ".onnx"), model)

    def committed(self) -> None:
        self.newest_is_whole = True
        while self.pruned:
            step = int(self.pruned.pop()["steps"])
            for suffix in ".pt", ".onnx":
                with suppress(OSError):
                    self._numbered(step, suffix).unlink()

    def status(self) -> dict[str, Any]:
        """The behavior's entry in `training_status.json`, with ML-Agents' spelling."""
        entries = [
            entry
            | {
                "file_path": str(self._numbered(entry["steps"], ".onnx")),
                "auxillary_file_paths": [str(self._numbered(entry["steps"], ".pt"))],
            }
            for entry in self.history
        ]
        final = {"final_checkpoint": entries[-1] | {"file_path": str(self.model_path)}} if entries else {}
        return {"checkpoints": entries, **final}


def as_json(content: object) -> bytes:
    return json.dumps(content, indent=4).encode()
