"""Finds runs and reads what their folders hold. A file that is missing or damaged costs only its own part."""

import itertools
import json
import logging
import os.path
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from drillyard.config.document import read_document
from drillyard.errors import ConfigError, RunError
from drillyard.names import folder_name
from drillyard.report.history import History, read_history
from drillyard.report.phases import phase_seconds
from drillyard.report.settings import Settings, flatten

logger = logging.getLogger(__name__)

EVENTS = "events.out.tfevents.*"
MAX_DEPTH = 3  # How far below a folder its runs are looked for.


@dataclass
class Run:
    name: str
    number: int  # Its place on the page, which chooses its colour.
    behaviors: dict[str, History] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)  # empty if unknown
    phases: dict[str, float] = field(default_factory=dict)  # seconds; empty if unknown
    notes: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        logger.warning("%s: %s", self.name, message)
        self.notes.append(message)


def read_runs(paths: Iterable[Path]) -> list[Run]:
    folders: dict[Path, Path] = {}
    empty = []
    for path in paths:
        if not os.path.lexists(path):
            hint = f"Did you mean {guess}?" if os.path.lexists(guess := "results" / path) else "Check the path."
            raise RunError(f"There is no run at {path}. {hint}")
        found = _find(path, MAX_DEPTH)
        folders |= {folder.resolve(): Path(os.path.normpath(folder.absolute())) for folder in found}
        empty += [] if found else [str(path)]
    if not folders:
        raise RunError(f"There is no run in {', '.join(empty)}. Give a run's folder, such as results/ppo.")
    for name in empty:  # results/* also matches starts that failed.
        logger.warning("%s holds no run, so it is left out.", name)
    names = _short_names(list(folders.values()))
    return [_read(Run(names[number], number), folder) for number, folder in enumerate(folders.values())]


def _find(folder: Path, depth: int) -> list[Path]:
    if any(folder.glob(f"*/{EVENTS}")) or any(folder.glob("configuration.yaml")):
        return [folder]
    below = sorted(folder.glob("[!.]*/")) if depth else []  # A run that --force replaced is in a hidden folder.
    return [run for child in below for run in _find(child, depth - 1)]


def _short_names(folders: list[Path]) -> list[str]:
    """Leaves out the beginning that all the paths share."""
    levels = zip(*(folder.parent.parts for folder in folders), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    return [Path(*folder.parts[shared:]).as_posix() for folder in folders]


def _read(run: Run, folder: Path) -> Run:
    if (file := folder / "configuration.yaml").exists():
        try:
            run.settings = flatten(read_document(file)[0])
        except ConfigError as error:
            run.warn(f"The settings are left out. {error}")
    if (file := folder / "run_logs" / "timers.json").exists():
        try:
            run.phases = phase_seconds(json.loads(file.read_bytes()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            run.warn("run_logs/timers.json is damaged, so it is left out.")
    if not (run.settings or run.phases or run.notes):
        run.notes.append("No settings or timers. ML-Agents writes them only when it stops.")
    names = {folder_name(key[1]): key[1] for key in run.settings if key[0] == "behaviors" and len(key) > 1}
    for behavior in sorted({file.parent for file in folder.glob(f"*/{EVENTS}")}):
        if (history := read_history(behavior.glob(EVENTS), run.warn)).curves:
            run.behaviors[names.get(behavior.name, behavior.name)] = history
    if not run.behaviors:
        run.notes.append("No statistics yet. The first come after summary_freq steps.")
    return run
