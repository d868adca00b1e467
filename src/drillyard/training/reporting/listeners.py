"""Those who are given each summary: plug-in writers, and the caller's callback."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeAlias

from drillyard.config import PluginSettings, plugins
from drillyard.training.reporting.display import Summary

logger = logging.getLogger(__name__)

Callback: TypeAlias = Callable[[Summary], object]  # A true result stops the run.


class StatsWriter(Protocol):
    """It is built from the run's folder and its options. If it has a method `close`, that is called at the end."""

    def write(self, summary: Summary) -> None: ...


class Listeners:
    def __init__(self, callback: Callback | None = None) -> None:
        self.callback = callback
        self.writers: list[tuple[str, StatsWriter]] = []

    def open(self, chosen: Sequence[PluginSettings], folder: Path) -> None:
        for writer in chosen:
            self.writers.append((writer.type, plugins.make("stats_writers", writer.type, writer.options, folder)))

    def write(self, summary: Summary) -> None:
        for name, writer in self.writers:
            with _forgiven(name):
                writer.write(summary)

    def wants_to_stop(self, summary: Summary) -> bool:
        return bool(self.callback and self.callback(summary))

    def close(self) -> None:
        for name, writer in self.writers:
            with _forgiven(name):
                getattr(writer, "close", lambda: None)()


@contextmanager
def _forgiven(name: str) -> Iterator[None]:
    """A logging service that is down must not cost hours of training."""
    try:
        yield
    except Exception as error:
        traceback = logger.isEnabledFor(logging.DEBUG)
        logger.warning("The statistics writer %r failed, and the run goes on: %r", name, error, exc_info=traceback)
