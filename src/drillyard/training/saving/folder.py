"""A run's folder: who may use it, and what happens to a run that is already there.

Nothing that was in it changes before `begin`, which is called once the start can no longer fail.
"""

import glob
import logging
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from drillyard.config import CheckpointSettings
from drillyard.errors import RunError
from drillyard.names import BEST, suggestion
from drillyard.training.saving.files import DRAFTS, replace

logger = logging.getLogger(__name__)

NEWEST, PREVIOUS, REPLAY = "checkpoint.pt", "previous.pt", "replay.npz"
_OF_THE_RUN = "configuration.yaml", "run_logs/*.json", "run_logs/*.log", "mlagents-originals"
_OF_A_BEHAVIOR = "events.out.tfevents.*", REPLAY, "last_replay_buffer.hdf5", f"{NEWEST}.damaged", PREVIOUS, NEWEST


def numbered_files(folder: Path, suffix: str) -> list[Path]:
    """A behavior's `Name-STEP` files, oldest first."""
    paths = folder.glob(f"{glob.escape(folder.name)}-*{suffix}")
    steps = {path: int(step) for path in paths if (step := path.stem[len(folder.name) + 1 :]).isdecimal()}
    return sorted(steps, key=steps.__getitem__)


def run_files(run: Path) -> list[Path]:
    """What drillyard or ML-Agents wrote in a run's folder, and nothing that a user put there."""
    files = [path for pattern in _OF_THE_RUN for path in run.glob(pattern)]
    for folder in filter(Path.is_dir, run.glob("*")):
        own = [*numbered_files(folder, ".onnx"), *numbered_files(folder, ".pt")]
        own += [path for pattern in _OF_A_BEHAVIOR for path in folder.glob(pattern)]
        models = [run / f"{folder.name}{kind}.onnx" for kind in ("", BEST)]
        files += [*filter(Path.exists, models), *own] if own else []
    return files


def holds_run(folder: Path) -> bool:
    """The logs of a start that failed do not count."""
    return any(folder.glob("*.onnx")) or any(path.parent.name != "run_logs" for path in run_files(folder))


def find_run(results: Path, run_id: str, flag: str) -> Path:
    if not (results / run_id).is_dir():
        others = [path.name for path in results.glob("*") if holds_run(path)]
        raise RunError(
            f"{flag} needs the run {results / run_id}, which does not exist.{suggestion(run_id, others)} "
            "Check the run's id and --results-dir."
        )
    return results / run_id


class RunFolder:
    """Holds the folder for this process until `close`. With `inference` it neither locks nor writes there."""

    def __init__(self, settings: CheckpointSettings) -> None:
        results = Path(settings.results_dir).absolute()
        self.path = results / settings.run_id
        # Keyed by the real path, so that every way to name the folder leads to one lock.
        self.private = self.path.resolve().parent / ".drillyard" / self.path.resolve().name
        self.begun = self.occupied = self.replacing = False
        if settings.resume:
            find_run(results, settings.run_id, "--resume")
        with ExitStack() as stack:
            if settings.inference:
                self.logs = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            else:
                self._claim(settings, stack)
            self._held = stack.pop_all()

    def _claim(self, settings: CheckpointSettings, stack: ExitStack) -> None:
        try:
            self.private.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(self.private / "lock").acquire(blocking=False))
            self.occupied = holds_run(self.path)
            self.replacing = self.occupied and not settings.resume
            if self.replacing and not settings.force:
                raise RunError(
                    f"There is already a run in {self.path}. Go on with it by --resume, start afresh with --force, "
                    "or choose another --run-id."
                )
            # Players write their logs from the moment they start, so beside an existing run they do so elsewhere.
            self.logs = Path(tempfile.mkdtemp("", "logs-", self.private)) if self.occupied else self.path / "run_logs"
            self.logs.mkdir(parents=True, exist_ok=True)
        except Timeout:
            raise RunError(f"Another trainer is using {self.path}. Stop it, or choose another --run-id.") from None
        except OSError as error:
            raise RunError(
                f"Cannot keep a run in {self.path}: {error.strerror or error}. "
                "Give --results-dir a folder that you may write to."
            ) from error

    def begin(self, models: Iterable[Path] = ()) -> None:
        """Call it when the first files are ready to take their places. `models` are those that the run will write."""
        if self.replacing and not self.begun:
            self._set_aside([*dict.fromkeys([*filter(Path.exists, models), *run_files(self.path)])])
        self.begun = True

    def _set_aside(self, files: list[Path]) -> None:
        """Moves all the files or none. The run that was aside before is deleted only afterwards."""
        gathering, aside = self.private / "replacing", self.private / "replaced"
        try:
            with ExitStack() as undo:
                for path in files:
                    target = gathering / path.relative_to(self.path)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    replace(path, target)
                    undo.callback(replace, target, path)
                if aside.exists():
                    shutil.rmtree(aside)
                replace(gathering, aside)
                undo.pop_all()
        except OSError as error:
            raise RunError(
                f"--force cannot move {error.filename} aside: {error.strerror}. "
                "Close the program that has it open, such as TensorBoard, or choose another --run-id."
            ) from error
        for folder in {path.parent for path in files} - {self.path}:
            with suppress(OSError):  # It stays if anything is left in it.
                folder.rmdir()
        logger.info("The run that was in %s is in %s until the next --force.", self.path, aside)

    def close(self) -> None:
        """Call it after the players have exited, since Windows cannot move a log that is open."""
        with self._held, suppress(OSError):  # What stays behind is no reason to report a failure.
            if self.begun:
                self._tidy()
            elif self.occupied:
                self.logs.rmdir()

    def _tidy(self) -> None:
        for log in self.logs.iterdir() if self.occupied else ():
            log.replace(self.path / "run_logs" / log.name)
        for left_by_a_kill in self.private.glob("logs-*"):
            shutil.rmtree(left_by_a_kill)
        for draft in filter(Path.is_file, self.path.glob(f"*/{DRAFTS}")):
            if (draft.parent / NEWEST).exists():
                draft.unlink()
