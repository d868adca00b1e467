"""A run's folder: who may use it, and what happens to a run that is already there.

Nothing in it changes before `begin`, which is called once the start can no longer fail.
"""

import logging
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from drillyard.config import CheckpointSettings
from drillyard.config.names import folder_name, suggestion
from drillyard.errors import RunError
from drillyard.training.files import plain_disk_errors, replace

logger = logging.getLogger(__name__)

RUN_FILES = "configuration.yaml", "*.onnx", "*/*.pt", "*/events.out.tfevents.*"


def holds_run(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in RUN_FILES)


def find_run(results: Path, run_id: str, flag: str) -> Path:
    if not (results / run_id).is_dir():
        others = [path.name for path in results.glob("*") if holds_run(path)]
        raise RunError(
            f"{flag} needs the run {results / run_id}, which does not exist.{suggestion(run_id, others)} "
            "Check the run's id and --results-dir."
        )
    return results / run_id


class RunFolder:
    def __init__(self, settings: CheckpointSettings) -> None:
        self.settings = settings
        results = Path(settings.results_dir).absolute()
        self.path = results / settings.run_id
        # The lock and the replaced run live outside the folder, so that the folder can be moved in one step.
        self.private = results / ".drillyard" / folder_name(settings.run_id)
        self.lock = FileLock(self.private / "lock")
        self.begun = False
        if settings.resume:
            find_run(results, settings.run_id, "--resume")
        with plain_disk_errors(results):
            self.private.mkdir(parents=True, exist_ok=True)
            if not settings.inference:
                self._claim()
            self.occupied = holds_run(self.path)
            try:
                self._check_occupant()
                self.logs = (
                    Path(tempfile.mkdtemp("", "logs-", self.private)) if self.occupied else self.path / "run_logs"
                )
                self.logs.mkdir(parents=True, exist_ok=True)
            except BaseException:
                self.lock.release()
                raise

    def _claim(self) -> None:
        try:
            self.lock.acquire(blocking=False)
        except Timeout:
            raise RunError(f"Another trainer is using {self.path}. Stop it, or choose another --run-id.") from None

    def _check_occupant(self) -> None:
        settings = self.settings
        if not self.occupied or settings.resume or settings.inference:
            return
        if not settings.force:
            raise RunError(
                f"There is already a run in {self.path}. Go on with it by --resume, start afresh with --force, "
                "or choose another --run-id."
            )
        if inner := next(self.path.glob("*/**/configuration.yaml"), None):
            raise RunError(f"--force would also replace the run in {inner.parent}. Choose another --run-id.")

    def begin(self) -> None:
        if self.occupied and not self.settings.resume and not self.begun:
            aside = self.private / "replaced"
            with plain_disk_errors(self.path):
                if aside.exists():
                    shutil.rmtree(aside)
                replace(self.path, aside)
            logger.info("The run that was in %s is in %s until the next --force.", self.path, aside)
        self.begun = True

    def close(self) -> None:
        """Call it after the players have exited, since Windows cannot move a log that is open."""
        if self.occupied:
            with suppress(OSError):  # A log that stays behind is no reason to report a failure.
                for log in self.logs.iterdir() if self.begun else ():
                    (self.path / "run_logs").mkdir(exist_ok=True)
                    log.replace(self.path / "run_logs" / log.name)
                self.logs.rmdir()
        self.lock.release()
