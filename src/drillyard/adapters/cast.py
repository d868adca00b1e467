"""Slots under PettingZoo's names: what its two interfaces have in common.

PettingZoo never revives a name, so each episode of each agent gets the next number of its behavior. The game's episode
is over when no named agent is left, and the numbers then start again.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from drillyard.adapters.driver import Driver, Scene
from drillyard.adapters.role import Role
from drillyard.adapters.slots import Frame
from drillyard.adapters.spaces import observation
from drillyard.envs.exception import UnityActionException
from drillyard.specs import BehaviorSpec


@dataclass(slots=True)
class News:
    """One step, by name. It has every agent that lives or has just ended; an idle one repeats its observation."""

    obs: dict[str, Any]
    rewards: dict[str, float]
    terminated: dict[str, bool]
    truncated: dict[str, bool]
    infos: dict[str, dict[str, Any]]
    ended: list[str] = field(default_factory=list)
    deciding: list[str] = field(default_factory=list)


class Cast:
    """The base of both adapters."""

    def __init__(self, env: Scene, behavior: str | None = None) -> None:
        self._driver = Driver(env, behavior, apart=True)
        self._roles: dict[str, Role] = {}  # by key
        self._living: dict[str, tuple[Role, int]] = {}  # by name: its role and slot
        self._drafts: deque[News] = deque(maxlen=2)  # held until the user lets go, so that a wait pays for freeing them
        self.agents: list[str] = []
        self.render_mode = None
        with self._driver.opening():
            self._begin(None)
        self._driver.stop()

    @property
    def possible_agents(self) -> list[str]:
        """Every name given out so far. It grows if agents start new episodes while others play on."""
        return [f"{role.prefix}_{n}" for role in self._roles.values() for n in range(max(role.most, role.count))]

    def behavior_spec(self, agent: str) -> BehaviorSpec:
        return self._role(agent).spec

    def observation_space(self, agent: str) -> Space[Any]:
        return self._role(agent).observation_space

    def action_space(self, agent: str) -> Space[Any]:
        return self._role(agent).action_space

    def render(self) -> None:
        """Does nothing: a player draws its own window."""

    def close(self) -> None:
        self._driver.close()

    def _role(self, agent: str) -> Role:
        prefix, _, number = str(agent).rpartition("_")
        for role in self._roles.values():
            if prefix == role.prefix and number.isdecimal():
                return role
        names = [f"{role.prefix}_0" for role in self._roles.values()]
        raise UnityActionException(f"There is no agent {agent!r}. Expected a name such as {' or '.join(names)}.")

    def _begin(self, seed: int | None) -> News:
        self._driver.reset(seed)
        self._living = {}
        for role in self._roles.values():
            role.most, role.count = max(role.most, role.count), 0
        return self._complete(self._draft())

    def _advance(self) -> News:
        self._driver.answer_all({key: role.actions for key, role in self._roles.items()})
        # Making objects for each agent is most of an adapter's cost, so that is done while the game is busy.
        draft, sizes = self._draft(), self._sizes()
        self._driver.gather_all(stop_when_empty=True)
        return self._complete(draft if self._sizes() == sizes else self._draft())

    def _sizes(self) -> list[int]:
        return [table.size for table in self._driver.tables.values()]

    def _draft(self) -> News:
        """Returns the news of a step at which nothing happens."""
        for key, table in self._driver.tables.items():
            if key not in self._roles:
                self._roles[key] = Role(key, table.spec)
            self._roles[key].prepare(table)
        news = News(
            {name: role.obs[slot] for name, (role, slot) in self._living.items()},
            dict.fromkeys(self._living, 0.0),
            dict.fromkeys(self._living, False),
            dict.fromkeys(self._living, False),
            {name: role.infos[slot] for name, (role, slot) in self._living.items()},
        )
        self._drafts.append(news)
        return news

    def _complete(self, news: News) -> News:
        frames = [(self._roles[key], table.frame()) for key, table in self._driver.tables.items()]
        for role, frame in frames:
            self._add_endings(news, role, frame)
        if news.ended and not self._living:
            self._driver.stop()  # Agents that have already begun again have not acted, so a reset loses nothing.
        else:
            for role, frame in frames:
                self._add_decisions(news, role, frame)
        return news

    def _add_endings(self, news: News, role: Role, frame: Frame) -> None:
        for slot, sensors in frame.final_obs.items():
            name = role.names[slot]
            del self._living[name]
            news.ended.append(name)
            news.obs[name], news.rewards[name], news.infos[name] = observation(sensors), frame.reward.item(slot), {}
            news.terminated[name], news.truncated[name] = frame.terminated.item(slot), frame.truncated.item(slot)

    def _add_decisions(self, news: News, role: Role, frame: Frame) -> None:
        for slot in frame.first.nonzero()[0].tolist():
            name = role.admit(slot, self._driver.tables[role.key].agent.item(slot))
            self._living[name] = role, slot
            news.obs[name], news.infos[name] = role.obs[slot], role.infos[slot]
            news.terminated[name] = news.truncated[name] = False
        role.show(frame)
        names = role.names[role.deciding].tolist()
        news.rewards.update(zip(names, np.where(frame.first, 0, frame.reward)[role.deciding].tolist(), strict=True))
        news.deciding += names
