"""Actuators turn actions into movement, and masks forbid some discrete actions."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from drillyard.errors import SceneError
from drillyard.sdk.sensors import unity_order
from drillyard.specs import ActionSpec
from drillyard.steps import Actions, Array

logger = logging.getLogger(__name__)

Number = TypeVar("Number", float, Array)


class ActionMask:
    """The discrete actions that one actuator allows at the coming decision. At first it allows them all."""

    def __init__(self, allowed: Array, branches: tuple[int, ...], owner: object) -> None:
        self._allowed, self._branches, self._owner = allowed, branches, owner

    def set_action_enabled(self, branch: int, action: int, enabled: ArrayLike) -> None:
        """For a population, `enabled` may hold one bool per agent."""
        if not (0 <= branch < len(self._branches) and 0 <= action < self._branches[branch]):
            raise SceneError(
                f"{self._owner} masks action {action} of branch {branch}, but its branches have sizes "
                f"{list(self._branches)}. Both count from 0."
            )
        self._allowed[..., sum(self._branches[:branch]) + action] = enabled


class ActionHooks:
    """What an agent and its extra actuators have in common. Each sees only its own part of the actions."""

    def write_discrete_action_mask(self, mask: ActionMask) -> None:
        """Forbids actions for the coming decision."""

    def on_action_received(self, actions: Actions) -> None:
        """Acts. Nothing has been clipped."""

    def heuristic(self, actions: Actions) -> None:
        """Fills in `actions`, which start as zeros, when no trainer or model decides."""
        _warn_of_no_heuristic(type(self).__name__)


@cache
def _warn_of_no_heuristic(name: str) -> None:
    logger.warning("%s has no trainer, model or heuristic, so its actions are all 0.", name)


class Actuator(ActionHooks):
    """A reusable part of an agent, with actions of its own."""

    def __init__(self, name: str, *, continuous_size: int = 0, discrete_branches: Sequence[int] = ()) -> None:
        self.name = name
        self.spec = ActionSpec(continuous_size, tuple(discrete_branches))

    def __str__(self) -> str:
        return f"The actuator {self.name}"


class Actuators:
    """An agent's own actions and those of its actuators, joined in the order of their names as in Unity."""

    def __init__(self, agent: ActionHooks, own: ActionSpec, others: Sequence[Actuator]) -> None:
        named = [(_own_name(own), own, agent), *((other.name, other.spec, other) for other in others)]
        self.spec = ActionSpec()
        self.parts: list[tuple[ActionHooks, slice, slice]] = []
        self.maskers: list[tuple[ActionHooks, int, tuple[int, ...]]] = []
        for _, spec, hooks in sorted(named, key=lambda part: unity_order(part[0])):
            before = self.spec
            self.spec = after = ActionSpec(
                before.continuous_size + spec.continuous_size, before.discrete_branches + spec.discrete_branches
            )
            if after != before:
                continuous = slice(before.continuous_size, after.continuous_size)
                self.parts.append((hooks, continuous, slice(before.discrete_size, after.discrete_size)))
            masks = type(hooks).write_discrete_action_mask is not ActionHooks.write_discrete_action_mask
            if spec.discrete_size and masks:
                self.maskers.append((hooks, before.mask_size, spec.discrete_branches))
        self.everything = np.ones(self.spec.mask_size, bool)

    def split(self, actions: Actions) -> list[tuple[ActionHooks, Actions]]:
        """Pairs each actuator with a view of its own actions."""
        if len(self.parts) == 1:
            return [(self.parts[0][0], actions)]
        return [
            (hooks, Actions(actions.continuous[..., continuous], actions.discrete[..., discrete]))
            for hooks, continuous, discrete in self.parts
        ]

    def allowed(self, batch: tuple[int, ...]) -> Array:
        """Asks the actuators which discrete actions they allow."""
        if not (batch or self.maskers):
            return self.everything
        allowed = np.ones(batch + self.everything.shape, bool)
        for hooks, start, branches in self.maskers:
            hooks.write_discrete_action_mask(ActionMask(allowed[..., start:], branches, hooks))
        return allowed


def _own_name(spec: ActionSpec) -> str:
    if spec.continuous_size and spec.discrete_size:
        return f"VectorActuator-Continuous-{spec.continuous_size}-Discrete-{spec.discrete_size}"
    return "VectorActuator-Continuous" if spec.continuous_size else "VectorActuator-Discrete"


def scale_action(action: Number, low: float, high: float) -> Number:
    """Maps [-1, 1] to [low, high], without clipping."""
    scaled: Number = low + (action + 1) / 2 * (high - low)
    return scaled
