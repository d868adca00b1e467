"""Decides what the page shows. `page.html` lays it out, and escapes every name."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from drillyard import __version__
from drillyard.report.charts import Line, Plotter, compact
from drillyard.report.history import History
from drillyard.report.phases import NODES, Advice, advise
from drillyard.report.runs import Run
from drillyard.report.settings import compare
from drillyard.training.reporting.stats import ELO, GROUP_REWARD, REWARD

LESSON = "Environment/Lesson Number/"
HEADLINES = {ELO: "Elo", GROUP_REWARD: "Group reward", REWARD: "Reward"}
RATES = {f"Self-play/{outcome} Rate": f"{outcome} rate" for outcome in ("Win", "Draw", "Loss")}
MAX_OTHERS = 60  # charts for each behavior; a game can report any number of statistics


class Chart(NamedTuple):
    title: str
    axis: str
    svg: Markup


class LessonChange(NamedTuple):
    step: int
    seconds: float
    parameter: str
    number: int
    name: str


class Entry(NamedTuple):
    """One run's part in one behavior's section."""

    run: Run
    history: History
    lessons: list[LessonChange]


class Section:
    """One behavior, across the runs that have it."""

    def __init__(self, name: str, runs: Sequence[Run], large: Plotter, small: Plotter) -> None:
        self.name = name
        self.entries = [
            Entry(run, history, sorted(lesson_changes(run, history)))
            for run in runs
            if (history := run.behaviors.get(name))
        ]
        tags = {tag for entry in self.entries for tag in entry.history.curves if not tag.startswith(LESSON)}
        self.headlines = {tag: title for tag, title in HEADLINES.items() if tag in tags}
        unit, size = time_unit(max(entry.history.clock.values[-1] for entry in self.entries))
        self.charts = [
            Chart(title, axis, large.draw(self._lines(tag, seconds, marked=True), bands=True))
            for tag, title in self.headlines.items()
            for axis, seconds in (("steps", None), (f"{unit} of training", size))
        ]
        self.rates = [
            Chart(title, "steps", small.draw(self._lines(tag), rate=True))
            for tag, title in RATES.items()
            if tag in tags
        ]
        # The trainer's own come first, so that they are never the ones left out.
        others = sorted(tags - {*HEADLINES, *RATES}, key=lambda t: (not t.startswith(("Losses/", "Policy/")), t))
        self.others = [Chart(tag, "steps", small.draw(self._lines(tag))) for tag in sorted(others[:MAX_OTHERS])]
        self.left_out = len(others) - len(self.others)

    def _lines(self, tag: str, unit: float | None = None, *, marked: bool = False) -> list[Line]:
        """Against steps, or against time in units of so many seconds."""
        lines = []
        for run, history, lessons in self.entries:
            if curve := history.curves.get(tag):
                x, marks = curve.steps, np.unique([change.step for change in lessons if marked])
                if unit:
                    x, marks = history.seconds(x) / unit, history.seconds(marks) / unit
                lines.append(Line(run.number, x, curve.values, marks))
        return lines


def lesson_changes(run: Run, history: History) -> Iterator[LessonChange]:
    for tag, (steps, lessons) in history.curves.items():
        if tag.startswith(LESSON):
            for row in np.flatnonzero(np.diff(lessons, prepend=0)):
                parameter, number = tag.removeprefix(LESSON), int(lessons[row])
                name = run.settings.get(("environment_parameters", parameter, "curriculum", str(number), "name"), "")
                yield LessonChange(int(steps[row]), history.seconds(steps[row]), parameter, number, name)


def time_unit(seconds: float) -> tuple[str, float]:
    return ("hours", 3600) if seconds >= 3 * 3600 else ("minutes", 60) if seconds >= 180 else ("seconds", 1)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def _advice(runs: Sequence[Run]) -> list[tuple[Advice, list[tuple[Run, float]]]]:
    """Runs that need the same advice share it, each with its own share of the time."""
    grouped: dict[Any, tuple[Advice, list[tuple[Run, float]]]] = {}
    for run in runs:
        for advice in advise(run.phases, run.settings) if run.phases else ():
            grouped.setdefault((advice.phase, *advice.remedies), (advice, []))[1].append((run, advice.share))
    return list(grouped.values())


def render(runs: Sequence[Run]) -> str:
    large, small = Plotter(340, 200), Plotter(255, 140)
    names = dict.fromkeys(name for run in runs for name in run.behaviors)
    configured = [run for run in runs if run.settings]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("drillyard.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"compact": compact, "duration": duration, "whole": "{:,.0f}".format}
    return templates.get_template("page.html").render(
        runs=runs,
        sections=[Section(name, runs, large, small) for name in names],
        configured=configured,
        settings=compare([run.settings for run in configured]),
        phases=list(NODES),
        advice=_advice(runs),
        written=time.strftime("%Y-%m-%d %H:%M"),
        version=__version__,
    )
