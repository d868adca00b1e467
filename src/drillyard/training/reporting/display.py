"""What a run prints: ML-Agents' summary lines, and on a terminal a live view under them."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drillyard.training.reporting.stats import ELO, GROUP_REWARD, REWARD, Tally

if TYPE_CHECKING:
    from drillyard.training.reporting.timers import Timers
    from drillyard.training.trainer import Trainer


@dataclass(frozen=True)
class Summary:
    """One behavior's statistics over one period of `summary_freq` steps."""

    behavior: str
    step: int
    seconds: float
    tallies: Mapping[str, Tally]
    training: bool

    @property
    def values(self) -> dict[str, float]:
        """By TensorBoard's tags."""
        return {tag: tally.value for tag, tally in self.tallies.items()}

    @property
    def mean_return(self) -> float | None:
        """Of the episodes that ended in the period, group reward included."""
        parts = [self.tallies[tag].total for tag in (REWARD, GROUP_REWARD) if tag in self.tallies]
        return sum(parts) / self.tallies[REWARD].count if parts else None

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
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        with suppress(OSError):  # A run goes on when nobody reads it any more.
            print(f"[INFO] {summary}".encode(encoding, "backslashreplace").decode(encoding), flush=True)

    @contextmanager
    def showing(self, trainers: Mapping[str, "Trainer"], timers: "Timers") -> Iterator[None]:
        yield


class LiveDisplay(Display):
    @contextmanager
    def showing(self, trainers: Mapping[str, "Trainer"], timers: "Timers") -> Iterator[None]:
        from rich.console import Console
        from rich.live import Live

        from drillyard.training.reporting.dashboard import Dashboard

        console = Console(soft_wrap=True)  # The terminal wraps long lines, so that a path in one can be copied.
        dashboard = Dashboard(trainers, timers, plain=console.options.ascii_only or console.legacy_windows)
        live = Live(None, console=console, refresh_per_second=2, redirect_stderr=sys.stderr.isatty())
        live.update(dashboard)
        live.start()
        try:
            yield
        finally:
            with suppress(OSError):  # The console has closed, and the run has yet to be saved.
                live.stop()


def choose_display() -> Display:
    return LiveDisplay() if sys.stdout and sys.stdout.isatty() else Display()
