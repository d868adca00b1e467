"""Writing files so that a crash or a full disk leaves the old ones whole."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from drillyard.errors import RunError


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
    for pause in 0.05, 0.2, 0.5, 1, 2:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


class Transaction:
    """Files that take their places together, and only once all of them have reached the disk."""

    def __init__(self) -> None:
        self.drafts: list[Path] = []
        self.moves: list[tuple[Path, Path]] = []

    def write(self, path: Path, content: bytes | Callable[[BinaryIO], object], *, old_to: Path | None = None) -> None:
        draft = path.with_name(f".{path.name}.part")
        self.drafts.append(draft)
        with plain_disk_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content) if isinstance(content, bytes) else content(file)
                file.flush()
                os.fsync(file.fileno())
        if old_to and path.exists():
            self.moves.append((path, old_to))
        self.moves.append((draft, path))

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            for source, target in self.moves if error_type is None else ():
                with plain_disk_errors(target):
                    replace(source, target)
        finally:
            for draft in self.drafts:
                with suppress(OSError):
                    draft.unlink()
