"""Slots under PettingZoo's names: what its two interfaces have in common.

PettingZoo never revives a name, so each episode of each agent gets the next number of its behavior. The game's episode
is over when no named agent is left, and the numbers then start again.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from drillyard.adapters.driver import Driver, Scene
from drillyard.adapters.slots import Frame
from drillyard.adapters.spaces import (
    action_space,
    is_plain,
    observation,
    observation_space,
    observations,
    sampling_masks,
    to_actions,
)
from drillyard.envs.exception import UnityActionException
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Actions


@dataclass(slots=True)
class News:
    """What happened at one step, by name: endings first, then the agents that ask for a decision."""

    obs: dict[str, Any] = field(default_factory=dict)
    rewards: dict[str, float] = field(default_factory=dict)
    terminated: dict[str, bool] = field(default_factory=dict)
    truncated: dict[str, bool] = field(default_factory=dict)
    infos: dict[str, dict[str, Any]] = field(default_factory=dict)


class Role:
    """One team of one behavior."""

    def __init__(self, key: str, spec: BehaviorSpec) -> None:
        name, team = split_team(key)
        self.key, self.spec, self.prefix = key, spec, f"{name}_team{team}" if team else name
        self.observation_space, self.action_space = observation_space(spec), action_space(spec.action_spec)
        self.names: dict[int, str] = {}  # by slot
        self.deciding: dict[str, int] = {}  # by name: the slot
        self.actions = spec.action_spec.empty_action(0)
        self.count = self.most = 0  # the names given out in this episode, and in any before it


class Cast:
    """The base of both adapters."""

    def __init__(self, env: Scene, behavior: str | None = None) -> None:
        self._driver = Driver(env, behavior, apart=True)
        self._roles: dict[str, Role] = {}  # by key
        self._living: dict[str, Role] = {}  # by name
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
        for role in self._roles.values():
            prefix, _, number = str(agent).rpartition("_")
            if prefix == role.prefix and number.isdecimal():
                return role
        names = [f"{role.prefix}_0" for role in self._roles.values()]
        raise UnityActionException(f"There is no agent {agent!r}. Expected a name such as {' or '.join(names)}.")

    def _begin(self, seed: int | None) -> News:
        self._driver.reset(seed)
        self._living = {}
        for role in self._roles.values():
            role.names, role.most, role.count = {}, max(role.most, role.count), 0
        return self._news()

    def _choose(self, role: Role, slots: list[int] | int, action: Any) -> None:
        spec = role.spec.action_spec
        if isinstance(slots, int) and is_plain(spec, action):
            (role.actions.discrete if spec.discrete_branches else role.actions.continuous)[slots] = action
            return
        actions = to_actions(spec, action, (len(slots),) if isinstance(slots, list) else ())
        if actions.continuous.size:
            role.actions.continuous[slots] = actions.continuous
        if actions.discrete.size:
            role.actions.discrete[slots] = actions.discrete

    def _advance(self) -> News:
        actions: dict[str, Actions] = {key: role.actions for key, role in self._roles.items()}
        self._driver.step(actions, stop_when_empty=True)
        return self._news()

    def _news(self) -> News:
        news, frames = News(), {key: table.frame() for key, table in self._driver.tables.items()}
        for key, frame in frames.items():
            if key not in self._roles:
                self._roles[key] = Role(key, self._driver.tables[key].spec)
            role = self._roles[key]
            role.deciding = {}
            for slot, sensors in frame.final_obs.items():
                name = role.names.pop(slot)
                del self._living[name]
                news.obs[name], news.rewards[name] = observation(sensors), frame.reward.item(slot)
                news.terminated[name], news.truncated[name] = frame.terminated.item(slot), frame.truncated.item(slot)
                news.infos[name] = {}
        if news.obs and not self._living:
            self._driver.stop()  # Agents that have already begun again have not acted, so a reset loses nothing.
        else:
            for key, frame in frames.items():
                self._add_decisions(news, self._roles[key], frame)
        return news

    def _add_decisions(self, news: News, role: Role, frame: Frame) -> None:
        spec, table = role.spec.action_spec, self._driver.tables[role.key]
        if len(role.actions) != table.size:
            role.actions = spec.empty_action(table.size)
        for slot in frame.first.nonzero()[0].tolist():
            name = role.names[slot] = f"{role.prefix}_{role.count}"
            self._living[name] = role
            role.count += 1
        rows = frame.active.nonzero()[0]
        slots = rows.tolist()
        names = [role.names[slot] for slot in slots]
        role.deciding = dict(zip(names, slots, strict=True))
        news.obs.update(zip(names, observations([sensor[rows] for sensor in frame.obs]), strict=True))
        news.rewards.update(zip(names, np.where(frame.first, 0, frame.reward)[rows].tolist(), strict=True))
        no = dict.fromkeys(names, False)
        news.terminated.update(no)
        news.truncated.update(no)
        for name, agent, group in zip(names, table.agent[rows].tolist(), frame.group[rows].tolist(), strict=True):
            news.infos[name] = {"behavior": role.key, "agent_id": agent, "group_id": group}
        if spec.discrete_branches:
            for name, mask in zip(names, sampling_masks(spec, frame.allowed[rows]), strict=True):
                news.infos[name]["action_mask"] = mask
