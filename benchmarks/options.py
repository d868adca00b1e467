"""What the command line tells a section."""

from collections.abc import Iterable, Mapping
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

    def if_peer(self, *columns: str) -> list[str]:
        return list(columns) if self.peer else []

    def chosen(self, names: Iterable[str]) -> list[str]:
        """The names that `--only` asks for."""
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in self.only or ["*"])]

    def cases(self, cases: Mapping[str, T]) -> list[tuple[str, T]]:
        """The chosen ones of cases that go from small to large. A quick run takes only the first."""
        return [(name, cases[name]) for name in self.chosen(cases)][: self.size(None, 1)]
