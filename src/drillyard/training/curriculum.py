"""Environment parameters, and the lessons that change them."""

import itertools
import logging
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from statistics import fmean

from drillyard.config import (
    CompletionCriteria,
    ConstantSampler,
    GaussianSampler,
    Lesson,
    ParameterSettings,
    Sampler,
    UniformSampler,
)
from drillyard.config.parameters import MEASURES
from drillyard.envs.pool import Player
from drillyard.envs.side_channels.formats import Parameter, ParameterKind

logger = logging.getLogger(__name__)

PLAYER_STRIDE = 100_003  # Between players' sampler seeds, so that no two draw the same sequence.


def with_seeds(parameters: Mapping[str, ParameterSettings], seed: int) -> dict[str, ParameterSettings]:
    """Gives each sampler whose seed is -1 the run's seed, plus the number of such samplers before it."""
    seeds = itertools.count(seed)

    def seeded(lesson: Lesson) -> Lesson:
        if lesson.value.seed != -1:
            return lesson
        return lesson.replace(value=lesson.value.replace(seed=next(seeds) % 2**31))

    return {
        name: ParameterSettings.model_construct(curriculum=tuple(map(seeded, p.curriculum)))
        for name, p in parameters.items()
    }


def as_message(name: str, sampler: Sampler, player: int = 0) -> Parameter:
    seed = (sampler.seed + PLAYER_STRIDE * player) % 2**31 if player else sampler.seed
    if isinstance(sampler, ConstantSampler):
        return Parameter(name, ParameterKind.CONSTANT, (sampler.value,))
    if isinstance(sampler, UniformSampler):
        return Parameter(name, ParameterKind.UNIFORM, (sampler.min_value, sampler.max_value), seed)
    if isinstance(sampler, GaussianSampler):
        return Parameter(name, ParameterKind.GAUSSIAN, (sampler.mean, sampler.st_dev), seed)
    return Parameter(name, ParameterKind.MULTI_RANGE, tuple(itertools.chain(*sampler.intervals)), seed)


class Curriculum:
    def __init__(
        self, parameters: Mapping[str, ParameterSettings], lessons: Mapping[str, int], offset: int = 0
    ) -> None:
        """`offset` is added to players' serial numbers, so that they draw other values than earlier players did."""
        self.offset = offset
        self.plans = {name: parameter.curriculum for name, parameter in parameters.items()}
        self.lessons = {name: min(lessons.get(name, 0), len(plan) - 1) for name, plan in self.plans.items()}
        self.criteria = [c for plan in self.plans.values() for lesson in plan[:-1] if (c := lesson.completion_criteria)]
        windows: dict[tuple[str, str], int] = defaultdict(lambda: 1)
        for criteria in self.criteria:
            for key in {(criteria.behavior, "reward"), (criteria.behavior, criteria.measure)}:
                windows[key] = max(windows[key], criteria.min_lesson_length)
        self.recent = {key: deque[float](maxlen=size) for key, size in windows.items()}  # by behavior and measure
        self.smoothed: dict[str, float] = {}
        self.unheard = {criteria.measure for criteria in self.criteria} - set(MEASURES)

    def lesson(self, name: str) -> Lesson:
        return self.plans[name][self.lessons[name]]

    @property
    def finished(self) -> bool:
        """Whether every parameter is in its last lesson."""
        return all(self.lessons[name] == len(plan) - 1 for name, plan in self.plans.items())

    def message(self, name: str, player: int) -> Parameter:
        return as_message(name, self.lesson(name).value, self.offset + player)

    def greet(self, player: Player) -> None:
        self.tell([player], self.plans)

    def tell(self, players: Iterable[Player], names: Collection[str]) -> None:
        """Name only the parameters that have changed: sending a sampler again restarts its sequence."""
        for player, name in itertools.product(players, names):
            player.parameters.set_parameter(self.message(name, player.serial))

    def announce(self) -> None:
        for name, plan in self.plans.items():
            if len(plan) > 1:
                logger.info("Parameter %r starts in lesson %d, %r.", name, self.lessons[name], self.lesson(name).name)

    def note_returns(self, behavior: str, returns: Iterable[float]) -> None:
        if (behavior, "reward") in self.recent:
            self.recent[behavior, "reward"].extend(returns)

    def note_statistic(self, key: str, values: list[float]) -> None:
        self.unheard.discard(key)
        for (_, measure), recent in self.recent.items():
            if measure == key and key not in MEASURES:
                recent.extend(values)

    def advance(self, behavior: str, progress: float, elo: float | None) -> tuple[list[str], bool]:
        """Moves on the parameters that the behavior has earned. Returns their names, and whether to reset the game."""
        passed = {
            name: criteria
            for name, plan in self.plans.items()
            if self.lessons[name] < len(plan) - 1
            and (criteria := self.lesson(name).completion_criteria)
            and criteria.behavior == behavior
            and self._passes(name, criteria, progress, elo)
        }
        for name in passed:
            self.lessons[name] += 1
            logger.info("Parameter %r is now in lesson %d, %r.", name, self.lessons[name], self.lesson(name).name)
        if passed:
            self.smoothed.clear()
            for recent in self.recent.values():
                recent.clear()
        return list(passed), any(criteria.require_reset for criteria in passed.values())

    def _passes(self, name: str, criteria: CompletionCriteria, progress: float, elo: float | None) -> bool:
        if len(self.recent[criteria.behavior, "reward"]) < criteria.min_lesson_length:
            return False
        if criteria.measure in ("progress", "elo"):
            level = progress if criteria.measure == "progress" else elo
            return level is not None and level > criteria.threshold
        if not (recent := self.recent[criteria.behavior, criteria.measure]):
            return False
        level = fmean(recent)
        if criteria.signal_smoothing:  # ML-Agents starts from 0, which passes any negative threshold too soon.
            level = self.smoothed[name] = level + 0.25 * (self.smoothed.get(name, level) - level)
        return level > criteria.threshold
