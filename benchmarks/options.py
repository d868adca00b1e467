"""What the command line tells a section."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    peer: Path | None = None  # the folder of ML-Agents' environment
    quick: bool = False
    only: tuple[str, ...] = ()  # wildcards for the names of the rows to measure
    seeds: tuple[int, ...] = ()  # in place of a section's own
    variants: tuple[str, ...] = ()  # hyperparameters, in YAML, to try in place of auto's choices

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in self.only or ["*"])]
