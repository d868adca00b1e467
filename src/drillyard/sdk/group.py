"""Agents that win or lose together, for MA-POCA."""

from collections.abc import Iterator

import numpy as np

from drillyard.errors import SceneError
from drillyard.sdk.academy import Academy
from drillyard.sdk.lifecycle import LARGEST_REWARD, Lifecycle
from drillyard.sdk.sensors import Rows
from drillyard.steps import Array


class AgentGroup:
    """Unity's `SimpleMultiAgentGroup`. An agent that is disabled leaves it, and must be added again."""

    def __init__(self, academy: Academy) -> None:
        self.id = next(academy._group_ids)
        self._agents: dict[int, tuple[Lifecycle, Array]] = {}  # with flat indices, some of which may have left

    def __len__(self) -> int:
        return sum(len(rows) for _, rows in self._members())

    def add(self, agent: Lifecycle, who: Rows = ...) -> None:
        """Adds an agent that is in the Academy, or some of a population."""
        if not hasattr(agent, "academy"):
            raise SceneError(f"Pass the {type(agent).__name__} to academy.add before adding it to a group.")
        current = agent._group[who]
        if ((current != 0) & (current != self.id)).any():
            raise SceneError(f"{agent} is in another group already. Remove it from that one first.")
        agent._group[who] = self.id
        rows = agent._index[who].ravel()
        _, before = self._agents.get(id(agent), (agent, rows))
        self._agents[id(agent)] = agent, np.union1d(before, rows)

    def remove(self, agent: Lifecycle, who: Rows = ...) -> None:
        agent._group[who] *= agent._group[who] != self.id

    def clear(self) -> None:
        for agent, rows in self._members():
            agent._group.flat[rows] = 0

    def add_reward(self, reward: float) -> None:
        """Gives the whole of `reward` to each member's group reward."""
        self._check(reward)
        for agent, rows in self._members():
            agent._group_reward.flat[rows] += reward

    def set_reward(self, reward: float) -> None:
        self._check(reward)
        for agent, rows in self._members():
            agent._group_reward.flat[rows] = reward

    def end_episode(self) -> None:
        for agent, rows in self._members():
            agent._end(rows, interrupted=False)

    def interrupt_episode(self) -> None:
        for agent, rows in self._members():
            agent._end(rows, interrupted=True)

    def _members(self) -> Iterator[tuple[Lifecycle, Array]]:
        for key, entry in list(self._agents.items()):
            agent, rows = self._agents.get(key, entry)  # A hook may have changed the group meanwhile.
            if len(rows := rows[agent._group.flat[rows] == self.id]):
                self._agents[key] = agent, rows
                yield agent, rows
            else:
                self._agents.pop(key, None)

    def _check(self, reward: float) -> None:
        if not abs(reward) < LARGEST_REWARD:
            raise SceneError(f"Group {self.id} was given a reward of {reward}. Rewards must be finite.")
