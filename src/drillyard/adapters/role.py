"""One team of one behavior, as PettingZoo wants it: an observation and an info for each agent, not a batch."""

from typing import Any

import numpy as np

from drillyard.adapters.slots import Frame, Slots
from drillyard.adapters.spaces import (
    action_space,
    observation_space,
    observations,
    plain_check,
    sampling_masks,
    to_actions,
)
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Array


class Role:
    """Each slot's observation and mask are views, made by `prepare` before `show` puts a step's values behind them."""

    def __init__(self, key: str, spec: BehaviorSpec) -> None:
        name, team = split_team(key)
        self.key, self.spec, self.prefix = key, spec, f"{name}_team{team}" if team else name
        self.observation_space, self.action_space = observation_space(spec), action_space(spec.action_spec)
        self.count = self.most = 0  # the names given out in this episode, and in any before it
        self.deciding: Array = np.empty(0, int)  # the slots that are owed an action

        # All of these go by slot.
        self.names: Array = np.empty(0, object)
        self.obs: list[Any] = []
        self.infos: list[dict[str, Any]] = []
        self.actions = spec.action_spec.empty_action(0)
        self._sensors: list[Array] = [np.empty((0, *sensor.shape), sensor.dtype) for sensor in spec.observation_specs]
        self._allowed: Array = np.empty((0, spec.action_spec.mask_size), np.int8)
        self._group: Array = np.empty(0, np.int64)

        self._is_plain = plain_check(spec.action_spec)

    def prepare(self, table: Slots) -> None:
        """Makes new `obs` and `infos`, which repeat each slot's latest. The old ones are the user's to keep."""
        if table.size != len(self.names):
            self._resize(table.size)
        self._sensors = [sensor.copy() for sensor in self._sensors]
        self.obs = list(observations(self._sensors))
        labels = zip(table.agent[:-1].tolist(), self._group.tolist(), strict=True)
        self.infos = [{"behavior": self.key, "agent_id": agent, "group_id": group} for agent, group in labels]
        if self._allowed.size:
            self._allowed = self._allowed.copy()
            for info, mask in zip(self.infos, sampling_masks(self.spec.action_spec, self._allowed), strict=True):
                info["action_mask"] = mask

    def _resize(self, size: int) -> None:
        self.actions = self.spec.action_spec.empty_action(size)
        self.names, self._group, self._allowed, *self._sensors = (
            np.resize(column, (size, *column.shape[1:]))
            for column in (self.names, self._group, self._allowed, *self._sensors)
        )

    def show(self, frame: Frame) -> None:
        """Brings the deciding slots up to date."""
        self.deciding = slots = frame.active.nonzero()[0]
        for column, sensor in zip(self._sensors, frame.obs, strict=True):
            column[slots] = sensor.take(slots, 0)
        if self._allowed.size:
            self._allowed[slots] = frame.allowed.take(slots, 0)
        for slot in (frame.active & (frame.group != self._group)).nonzero()[0].tolist():
            self.infos[slot]["group_id"] = self._group[slot] = frame.group.item(slot)

    def admit(self, slot: int, agent: int) -> str:
        """Names the episode that begins in a slot."""
        name = self.names[slot] = f"{self.prefix}_{self.count}"
        self.infos[slot]["agent_id"] = agent
        self.count += 1
        return name

    def choose(self, slot: int, action: Any) -> None:
        if self._is_plain(action):
            (self.actions.discrete if self._allowed.size else self.actions.continuous)[slot] = action
        else:
            checked = to_actions(self.spec.action_spec, action, ())
            self.actions.continuous[slot], self.actions.discrete[slot] = checked.continuous[0], checked.discrete[0]

    def choose_all(self, batch: Any) -> None:
        """Takes a row for each deciding slot."""
        checked = to_actions(self.spec.action_spec, batch, self.deciding.shape)
        self.actions.continuous[self.deciding] = checked.continuous
        self.actions.discrete[self.deciding] = checked.discrete
