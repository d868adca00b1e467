"""Where a run's time goes, and `timers.json`."""

import math
import platform
import shlex
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from drillyard import __version__
from drillyard.training.reporting.stats import Tally

PHASES = "game", "acting", "learning", "saving"


class Timers:
    """A stopwatch whose laps are each charged to one phase."""

    def __init__(self) -> None:
        self.start_time = time.time()
        self.started = self.last = time.perf_counter()
        self.seconds = dict.fromkeys(("starting", *PHASES), 0.0)
        self.counts = dict.fromkeys(self.seconds, 0)
        self.gauges: dict[str, dict[str, float]] = {}

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def lap(self, phase: str) -> None:
        now = time.perf_counter()
        if phase == "game" and not self.counts["acting"]:  # A build is booting, or Play has yet to be pressed.
            phase = "starting"
        self.seconds[phase] += now - self.last
        self.counts[phase] += 1
        self.last = now

    def shares(self) -> dict[str, float]:
        total = sum(self.seconds[phase] for phase in PHASES) or 1
        return {phase: self.seconds[phase] / total for phase in PHASES}

    def gauge(self, behavior: str, tallies: Mapping[str, Tally]) -> None:
        for tag, tally in tallies.items():
            for kind, value in ("mean", tally.total / tally.count), ("sum", tally.total):
                if not math.isfinite(value):  # JSON cannot hold it.
                    continue
                key = f"{behavior}.{tag}.{kind}".replace("/", ".").replace(" ", "")
                old = self.gauges.get(key, {"min": value, "max": value, "count": 0})
                low, high = min(old["min"], value), max(old["max"], value)
                self.gauges[key] = {"value": value, "min": low, "max": high, "count": old["count"] + 1}

    def tree(self) -> dict[str, Any]:
        metadata = {
            "timer_format_version": "0.1.0",
            "start_time_seconds": str(int(self.start_time)),
            "end_time_seconds": str(int(time.time())),
            "python_version": platform.python_version(),
            "command_line_arguments": shlex.join(sys.argv),
            "mlagents_version": f"drillyard {__version__}",
            "mlagents_envs_version": f"drillyard {__version__}",
            "communication_protocol_version": "1.5.0",
            "pytorch_version": str(torch.__version__),
            "numpy_version": np.__version__,
        }
        children = {name: {"total": t, "count": self.counts[name], "self": t} for name, t in self.seconds.items()}
        total = self.elapsed
        root = {"total": total, "count": 1, "self": total - sum(self.seconds.values()), "children": children}
        return {"name": "root", "gauges": self.gauges, "metadata": metadata, **root}
