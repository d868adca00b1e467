"""Keeps NaN and infinity away from the networks."""

import dataclasses
import logging
import math
from collections import deque

import numpy as np

from drillyard.errors import RunError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array, Steps

logger = logging.getLogger(__name__)

LARGEST = 1e15  # Squares of anything larger overflow, and then the normaliser and the losses would be infinite too.
TOLERATED, WITHIN = 20, 2000  # The run stops at this many faults within that many of one behavior's exchanges.
LINGERING = 50  # A value often stays bad until its episode ends, so only one in this many repeats is a new fault.
MOST_WARNINGS = 10


def is_sound(values: Array) -> bool:
    """One product finds NaN, infinity and anything near it."""
    return values.dtype == np.uint8 or math.sqrt(np.vdot(values, values)) < LARGEST


class Screen:
    """Watches one behavior."""

    def __init__(self, name: str, spec: BehaviorSpec) -> None:
        self.name, self.spec = name, spec
        self.exchanges = self.faults = 0
        self.recent = deque[int](maxlen=TOLERATED)  # the exchanges that held the latest faults
        self.afflicted = np.zeros(0, np.int64)  # the agents whose episodes those spoiled, if they have not ended

    def __call__(self, steps: Steps) -> Steps:
        """Zeroes bad values, and gives their rows a NaN reward, so that the recorder drops those episodes."""
        self.exchanges += 1
        if is_sound(steps.reward) and is_sound(steps.group_reward) and all(map(is_sound, steps.obs)):
            return steps
        columns = [*steps.obs, steps.reward, steps.group_reward]
        sound = [np.abs(column, dtype=np.float32) < LARGEST for column in columns]
        spoiled = ~np.logical_and.reduce([good.reshape(len(steps), -1).all(1) for good in sound])
        if not spoiled.any():
            return steps
        lingers = self.recent and self.exchanges - self.recent[-1] < LINGERING
        known = self.afflicted if lingers else self.afflicted[:0]
        if not np.isin(steps.agent[spoiled], known).all():
            self._complain(steps, columns, sound)
        self.afflicted = np.setdiff1d(np.union1d(known, steps.agent[spoiled]), steps.agent[steps.ended])
        *obs, reward, group_reward = (
            np.where(good, c, c.dtype.type(0)) for good, c in zip(sound, columns, strict=True)
        )
        reward[spoiled] = np.nan
        return dataclasses.replace(steps, obs=tuple(obs), reward=reward, group_reward=group_reward)

    def _complain(self, steps: Steps, columns: list[Array], sound: list[Array]) -> None:
        column = next(index for index, good in enumerate(sound) if not good.all())
        row, *index = np.argwhere(~sound[column])[0].tolist()
        sensors = [f"at index {index} of sensor {i}, {s.name!r}" for i, s in enumerate(self.spec.observation_specs)]
        place = [*sensors, "as its reward", "as its group reward"][column]
        fault = f"{self.name}: agent {np.int32(steps.agent[row])} sent {columns[column][row, *index]} {place}."
        self.recent.append(self.exchanges)
        if len(self.recent) == TOLERATED and self.exchanges - self.recent[0] < WITHIN:
            raise RunError(
                f"{fault} That keeps happening, so the run has stopped. "
                "Have the game send finite values, below 1e15, and go on with --resume."
            )
        self.faults += 1
        if self.faults <= MOST_WARNINGS or self.faults % 100 == 0:
            logger.warning("%s That episode is dropped (fault number %d).", fault, self.faults)
