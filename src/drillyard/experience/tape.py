"""Growable columns, one row per report."""

from collections.abc import Mapping
from typing import TypeAlias, TypeVar

import numpy as np

from drillyard.steps import Array

Columns: TypeAlias = dict[str, Array]
Column = TypeVar("Column")

NULL_ROW = 0  # All zeros. A link to nobody points here, so that it needs no branch.


def sensors(columns: Mapping[str, Column], prefix: str = "obs_") -> list[Column]:
    """Returns the observation columns, `obs_0` onward."""
    return [column for name, column in columns.items() if name.startswith(prefix)]


def sensor_columns(obs: list[Column] | tuple[Column, ...], prefix: str = "obs_") -> dict[str, Column]:
    return {f"{prefix}{index}": sensor for index, sensor in enumerate(obs)}


def gather(columns: Mapping[str, Array], rows: Array) -> Columns:
    return {name: column.take(rows, 0) for name, column in columns.items()}


def slices(columns: Mapping[str, Array], count: int) -> list[slice]:
    """Cuts `count` rows into pieces for a pass without gradients, small enough to stay in the processor's cache."""
    size = max(32, min(512, 2**20 // max(1, sum(sensor[0].size for sensor in sensors(columns)))))
    return [slice(start, start + size) for start in range(0, count, size)]


def ranges(start: Array, length: Array) -> Array:
    """Returns `arange(start[i], start[i] + length[i])` for every i, joined."""
    end = length.cumsum()
    joined: Array = np.arange(end[-1] if len(end) else 0) + (start - end + length).repeat(length)
    return joined


class Tape:
    """Named columns that grow together. Row 0 is the null row."""

    def __init__(self, capacity: int = 256) -> None:
        self.capacity = capacity
        self.size = 1
        self.storage: Columns = {}

    def __getitem__(self, name: str) -> Array:
        return self.storage[name][: self.size]

    def append(self, columns: Mapping[str, Array]) -> int:
        """Copies rows onto the end, and returns the number of the first."""
        first = self.size
        end = first + len(next(iter(columns.values())))
        if end > self.capacity:
            self.capacity = max(end, self.capacity + self.capacity // 2)
        for name, column in columns.items():
            stored = self.storage.get(name, column[:0])
            if len(stored) < self.capacity:
                self.storage[name] = np.zeros((self.capacity, *stored.shape[1:]), stored.dtype)
                self.storage[name][: len(stored[:first])] = stored[:first]
            self.storage[name][first:end] = column
        self.size = end
        return first

    def select(self, rows: Array) -> Columns:
        """Returns a copy of the rows, the first of which must be the null row.

        This is the one place where links are renumbered. A link to a row that is left behind becomes null.
        """
        columns = gather(self.storage, rows)
        if "mates" in columns:
            renumbered = np.full(self.size, NULL_ROW)
            renumbered[rows] = np.arange(len(rows))
            columns["mates"] = renumbered[columns["mates"]]
        return columns

    def with_mates(self, rows: Array) -> Array:
        """Returns the null row, then `rows`, then the other rows that they link to."""
        rows = np.concatenate([[NULL_ROW], rows])
        return np.concatenate([rows, np.setdiff1d(self["mates"][rows], rows)]) if "mates" in self.storage else rows

    def keep(self, rows: Array) -> None:
        """Forgets every other row. `rows` starts with the null row."""
        for name, column in self.select(rows).items():
            self.storage[name][: len(rows)] = column
        self.size = len(rows)

    def drop_before(self, row: int) -> None:
        """Forgets the oldest rows of a tape without links, in place."""
        for stored in self.storage.values():
            flat, width = stored.reshape(-1), stored[0].size  # NumPy moves flat arrays without a second copy.
            flat[width : (self.size - row + 1) * width] = flat[row * width : self.size * width]
        self.size -= row - 1
