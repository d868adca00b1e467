"""Writing files so that a crash or a full disk leaves the old ones whole."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from drillyard.errors import RunError

DRAFTS = ".*.part"
PAUSES = 0.05, 0.2, 0.5, 1  # seconds between attempts at a move


class BusyError(RunError):
    """Another program has a file open, so Windows will not let it be replaced."""


@contextmanager
def plain_disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
            "Make room or allow access there, and go on with --resume."
        ) from error


def replace(source: Path, target: Path) -> None:
    """Windows refuses while a virus scanner or Unity's importer has either file open, which soon passes."""
    for pause in PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


class Transaction:
    """Files that take their places together, and only once all of them have reached the disk."""

    def __init__(self) -> None:
        self.places: list[tuple[Path, Path, Path | None]] = []  # the draft, its place, and where the old file goes

    def write(self, path: Path, content: bytes | Callable[[BinaryIO], object], *, old_to: Path | None = None) -> None:
        draft = path.with_name(DRAFTS.replace("*", path.name))
        self.places.append((draft, path, old_to))
        with plain_disk_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content) if isinstance(content, bytes) else content(file)
                file.flush()
                os.fsync(file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._commit()
        finally:
            for draft, *_places in self.places:
                with suppress(OSError):
                    draft.unlink()

    def _commit(self) -> None:
        """A file that is busy holds up none of the others."""
        busy = []
        for draft, path, old_to in self.places:
            with plain_disk_errors(path):
                try:
                    if old_to and path.exists():
                        replace(path, old_to)
                    replace(draft, path)
                except PermissionError:
                    busy.append(str(path))
        if busy:
            raise BusyError(f"Cannot replace {', '.join(busy)}. Close the program that has it open, or allow access.")
