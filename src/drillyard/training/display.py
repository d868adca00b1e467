"""What a run prints: ML-Agents' summary lines, and on a terminal a live view under them."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from drillyard.training.stats import ELO, GROUP_REWARD, REWARD, Tally

if TYPE_CHECKING:
    from rich.console import RenderableType

    from drillyard.training.timers import Timers
    from drillyard.training.trainer import Trainer

TREND_POINTS = 16
RATE_SECONDS = 30


@dataclass(frozen=True)
class Summary:
    """One behavior's statistics over one period of `summary_freq` steps."""

    behavior: str
    step: int
    seconds: float
    tallies: Mapping[str, Tally]
    training: bool

    def __str__(self) -> str:
        parts = [self.behavior, f"Step: {self.step}", f"Time Elapsed: {self.seconds:.3f} s"]
        if reward := self.tallies.get(REWARD):
            group = self.tallies.get(GROUP_REWARD)
            second = f"Mean Group Reward: {group.value:.3f}" if group else f"Std of Reward: {reward.values.std():.3f}"
            parts += [f"Mean Reward: {reward.value:.3f}", second]
        else:
            parts.append("No episode was completed since last summary")
        parts.append("Training" if self.training else "Not Training")
        if elo := self.tallies.get(ELO):
            parts.append(f"ELO: {elo.value:.3f}")
        return ". ".join(parts) + "."


class Display:
    """Prints the summary lines, which is all that suits a pipe or a log file."""

    def summary(self, summary: Summary) -> None:
        print(f"[INFO] {summary}", flush=True)

    @contextmanager
    def showing(self, trainers: Mapping[str, "Trainer"], timers: "Timers") -> Iterator[None]:
        yield


def sparkline(values: list[float], levels: str) -> str:
    points = (
        values
        if len(values) <= TREND_POINTS
        else [values[i * (len(values) - 1) // (TREND_POINTS - 1)] for i in range(TREND_POINTS)]
    )
    low, span = min(points, default=0), max(points, default=0) - min(points, default=0)
    return "".join(levels[round((value - low) / (span or 1) * (len(levels) - 1))] for value in points)


class LiveDisplay(Display):
    def __init__(self) -> None:
        self.trends: dict[str, dict[int, float]] = defaultdict(dict)  # the recent return, by thousandth of the run
        self.marks: dict[str, deque[tuple[float, int]]] = defaultdict(deque)  # when each step count was first seen

    @contextmanager
    def showing(self, trainers: Mapping[str, "Trainer"], timers: "Timers") -> Iterator[None]:
        from rich.console import Console
        from rich.live import Live

        console = Console(soft_wrap=True)
        levels = "_.-=+*#" if console.options.ascii_only or console.legacy_windows else "▁▂▃▄▅▆▇█"
        with Live(console=console, get_renderable=lambda: self.view(trainers, timers, levels), refresh_per_second=2):
            yield

    def _rate(self, trainer: "Trainer") -> float:
        marks, now = self.marks[trainer.name], time.monotonic()
        if not marks or marks[-1][1] != trainer.step:
            marks.append((now, trainer.step))
        while len(marks) > 2 and now - marks[1][0] > RATE_SECONDS:
            marks.popleft()
        return (trainer.step - marks[0][1]) / max(now - marks[0][0], 1e-3)

    def view(self, trainers: Mapping[str, "Trainer"], timers: "Timers", levels: str) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if not trainers:
            return Text("Waiting for the game...")
        table = Table("behavior", "", "step", "left", "steps/s", "reward", "trend", box=None, pad_edge=False)
        for trainer in list(trainers.values()):
            rate, total, returns, trend = (
                self._rate(trainer),
                trainer.settings.max_steps,
                trainer.recent_returns,
                self.trends[trainer.name],
            )
            if len(returns):
                trend[1000 * trainer.step // total] = float(returns.mean())
            table.add_row(
                Text(trainer.name),  # As Text, a name is never read as markup.
                ProgressBar(total, trainer.step, width=12),
                f"{trainer.step:,}",
                str(timedelta(seconds=round((total - trainer.step) / rate))) if rate and trainer.training else "",
                f"{rate:,.0f}",
                f"{returns.mean():.3f}" if len(returns) else "",
                sparkline(list(trend.values()), levels),
            )
        shares = ", ".join(f"{phase} {share:.0%}" for phase, share in timers.shares().items())
        return Group(table, Text(f"time: {shares}", "dim"))
