"""One behavior's statistics, read from its event files and joined into one history.

Each start or resume writes a file of its own, here called a stint.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from drillyard.steps import Array

HEADER, FOOTER = 12, 4  # A record is its length and that one's checksum, an event, and the event's checksum.


class Curve(NamedTuple):
    steps: Array  # rising
    values: Array  # finite


@dataclass(frozen=True)
class History:
    curves: dict[str, Curve]  # by tag
    clock: Curve  # seconds of training by step, from (0, 0)

    def seconds(self, steps: Array | int) -> Any:
        return np.interp(steps, *self.clock)


@dataclass
class Stint:
    opened: float  # Unix time
    resumed_at: int | None = None  # The step it started from, which ML-Agents does not write.
    clock: dict[int, float] = field(default_factory=dict)  # seconds since it opened, by step
    scalars: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))


def read_history(files: Iterable[Path], warn: Callable[[str], None]) -> History:
    stints = sorted(filter(None, (_read_stint(file, warn) for file in files)), key=lambda stint: stint.opened)
    # What a killed run logged beyond its checkpoint was lost with it, and is replaced by the stints that follow.
    limit, scalars = math.inf, defaultdict[str, dict[int, float]](dict)
    for stint in reversed(stints):
        first = stint.resumed_at if stint.resumed_at is not None else min(stint.clock, default=math.inf) - 1
        stint.clock = {step: seconds for step, seconds in stint.clock.items() if step <= limit}
        for tag, points in stint.scalars.items():
            scalars[tag] |= {step: value for step, value in points.items() if step <= limit}
        stint.resumed_at = stint.resumed_at if first <= limit else None
        limit = min(limit, first)
    return History({tag: _curve(points) for tag, points in scalars.items() if points}, _join_clocks(stints))


def _join_clocks(stints: list[Stint]) -> Curve:
    """Lays the stints end to end. No file times the steps from a last summary to a stop, so they get the mean pace."""
    seconds_at, untimed_at = {0: 0.0}, {0: 0}
    step, seconds, untimed = 0, 0.0, 0
    for stint in stints:
        if stint.clock:
            untimed += max((stint.resumed_at or 0) - step, 0)
            seconds_at |= {at: seconds + since for at, since in stint.clock.items()}
            untimed_at |= dict.fromkeys(stint.clock, untimed)
            step = max(stint.clock)
            seconds = seconds_at[step]
    steps, timed = _curve(seconds_at)
    pace = seconds / max(step - untimed, 1)
    return Curve(steps, np.maximum.accumulate(timed + pace * _curve(untimed_at).values))  # Clocks get set back.


def _curve(points: dict[int, float] | dict[int, int]) -> Curve:
    steps, values = np.fromiter(points, np.int64), np.fromiter(points.values(), np.float64)
    order = steps.argsort()
    return Curve(steps[order], values[order])


def _read_stint(file: Path, warn: Callable[[str], None]) -> Stint | None:
    stint = None
    try:
        for event in _events(file):
            stint, step = stint or Stint(event.wall_time), event.step
            if event.HasField("session_log") and event.session_log.status == SessionLog.START:
                stint.resumed_at = step - 1
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    stint.clock[step] = event.wall_time - stint.opened
                    if math.isfinite(number := value.simple_value):
                        stint.scalars[value.tag][step] = number
    except OSError as error:
        warn(f"Cannot read {file.parent.name}/{file.name}: {error.strerror}.")
    except DecodeError:
        warn(f"{file.parent.name}/{file.name} is damaged, so only its beginning is shown.")
    return stint


def _events(file: Path) -> Iterator[Any]:
    """Ends quietly at a record that is cut off, as a kill or a write in progress leaves it.

    TensorBoard's own reader computes the checksums in Python, which would be nearly all of a report's time.
    """
    with file.open("rb") as stream:
        left = file.stat().st_size
        while length := int.from_bytes(stream.read(HEADER)[:8], "little"):
            if (left := left - HEADER - length - FOOTER) < 0:
                return
            event = Event.FromString(stream.read(length + FOOTER)[:length])
            if not (0 < event.wall_time < 1e11 and event.step >= 0):
                raise DecodeError
            yield event
