"""Statistics, gathered over one summary period."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from drillyard.envs.side_channels import StatsAggregationMethod as Method
from drillyard.steps import Array

REWARD = "Environment/Cumulative Reward"
GROUP_REWARD = "Environment/Group Cumulative Reward"
ELO = "Self-play/ELO"


@dataclass(slots=True)
class Tally:
    method: Method
    total: float = 0.0
    count: int = 0
    last: float = 0.0
    kept: list[Array] = field(default_factory=list)  # only for a histogram

    @property
    def value(self) -> float:
        return {Method.SUM: self.total, Method.MOST_RECENT: self.last}.get(self.method, self.total / self.count)

    @property
    def values(self) -> Array:
        return np.concatenate(self.kept or [np.array([self.last])])


class Stats:
    """One behavior's statistics by tag. Any thread may add to them."""

    def __init__(self) -> None:
        self.tallies: dict[str, Tally] = {}
        self.lock = threading.Lock()

    def add(self, values: Mapping[str, float | Array], method: Method = Method.AVERAGE) -> None:
        with self.lock:
            for tag, value in values.items():
                if not isinstance(value, np.ndarray):
                    total, count, last = float(value), 1, float(value)
                elif count := len(value):
                    total, last = float(value.sum()), float(value[-1])
                else:
                    continue
                tally = self.tallies.get(tag) or self.tallies.setdefault(tag, Tally(method))
                tally.method, tally.last = method, last
                tally.total += total
                tally.count += count
                if method == Method.HISTOGRAM:
                    tally.kept.append(np.atleast_1d(value))

    def take(self) -> dict[str, Tally]:
        """Ends the period."""
        with self.lock:
            tallies, self.tallies = self.tallies, {}
        return tallies
