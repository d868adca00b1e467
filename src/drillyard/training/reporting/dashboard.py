"""The live view. It is drawn from another thread, and only reads the run."""

import time
from collections import defaultdict, deque
from collections.abc import Mapping
from datetime import timedelta

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from drillyard.training.reporting.timers import Timers
from drillyard.training.trainer import Trainer

TREND_POINTS = 12
RATE_SECONDS = 30


def sparkline(values: list[float], levels: str) -> str:
    if len(values) > TREND_POINTS:
        values = [values[i * (len(values) - 1) // (TREND_POINTS - 1)] for i in range(TREND_POINTS)]
    low, high = min(values, default=0), max(values, default=0)
    return "".join(levels[round((value - low) / (high - low or 1) * (len(levels) - 1))] for value in values)


class Dashboard:
    def __init__(self, trainers: Mapping[str, Trainer], timers: Timers, *, plain: bool) -> None:
        """`plain` keeps to ASCII."""
        self.trainers, self.timers = trainers, timers
        self.levels = "_.-=+*#" if plain else "▁▂▃▄▅▆▇█"
        self.trends: dict[str, dict[int, float]] = defaultdict(dict)  # the recent return, by thousandth of the run
        self.marks: dict[str, deque[tuple[float, int]]] = defaultdict(deque)  # when each step count was first seen

    def __rich__(self) -> RenderableType:
        trainers = list(self.trainers.values())
        if not trainers:
            return Text("Waiting for the game...")
        figures = (Column(title, justify="right", no_wrap=True) for title in ("step", "left", "steps/s", "reward"))
        name, trend = Column("behavior", overflow="fold"), Column("trend", overflow="crop", min_width=TREND_POINTS)
        table = Table(name, Column(overflow="crop"), *figures, trend, box=None, padding=(0, 1, 0, 0), pad_edge=False)
        for trainer in trainers:
            table.add_row(*self._row(trainer))
        notes = [", ".join(f"{phase} {share:.0%}" for phase, share in self.timers.shares().items())]
        for trainer in trainers:
            # Steps count when their segment ends. In a slow game that takes minutes, and the run must not look hung.
            if len(self.marks[trainer.name]) == 1 and trainer.training:
                reports = trainer.recorder.rows_seen + trainer.recorder.unlinked
                notes.append(f"{trainer.name}: gathering the first steps, {reports:,} reports so far")
        return Group(table, Text("time: " + "\n".join(notes), "dim", overflow="fold", no_wrap=False))

    def _row(self, trainer: Trainer) -> list[RenderableType]:
        step, total, rate = trainer.step, trainer.settings.max_steps, self._rate(trainer)
        reward, trend = trainer.recent_return, self.trends[trainer.name]
        if reward is not None:
            trend[min(1000 * step // total, 1000)] = reward
        return [
            Text(trainer.name),  # As Text, a name is never read as markup.
            ProgressBar(total, step, width=10),
            f"{step:,}",
            str(timedelta(seconds=round(min((total - step) / rate, 1e9)))) if rate and trainer.training else "",
            f"{rate:,.0f}" if rate else "",
            "" if reward is None else f"{reward:.3f}" if abs(reward) < 1e5 else f"{reward:.3g}",
            sparkline(list(trend.values()), self.levels),
        ]

    def _rate(self, trainer: Trainer) -> float:
        """Steps a second, between changes of the count, so that a count which moves in leaps gives a steady rate."""
        marks, now = self.marks[trainer.name], time.monotonic()
        if not marks or marks[-1][1] != trainer.step:
            marks.append((now, trainer.step))
        while len(marks) > 3 and now - marks[1][0] > RATE_SECONDS:
            marks.popleft()
        (first_time, first_step), (last_time, last_step) = marks[0], marks[-1]
        return (last_step - first_step) / max(last_time - first_time, 1e-3)
