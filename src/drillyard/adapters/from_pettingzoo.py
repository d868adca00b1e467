"""A PettingZoo environment as an `Environment`, for `--env pettingzoo:ID` and `--env pettingzoo:MODULE`."""

import importlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from drillyard.adapters.errors import needs_extra
from drillyard.adapters.loading import loading, seeds
from drillyard.errors import SceneError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Exchange, Reply, Steps

with needs_extra("pettingzoo"):
    import pettingzoo
    from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
    from pettingzoo import AECEnv, ParallelEnv
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    from drillyard.adapters.foreign import MASK, ForeignBehavior, Space


class Report(NamedTuple):
    """One agent's ending or request for a decision."""

    agent: Any
    obs: Any
    info: Any
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    acted: bool = False  # whether an action of its own came before


class Simultaneous:
    """One copy of a game in which all agents move at once."""

    def __init__(self, env: ParallelEnv[Any, Any, Any]) -> None:
        self.env = env

    def reset(self, seed: int | None) -> list[Report]:
        obs, infos = self.env.reset(seed=seed)
        return [Report(agent, obs[agent], infos.get(agent)) for agent in self.env.agents]

    def step(self, actions: dict[Any, Any]) -> list[Report]:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        reports = [Report(a, obs[a], infos.get(a), rewards[a], terminated[a], truncated[a], True) for a in actions]
        newborn = [Report(agent, obs[agent], infos.get(agent)) for agent in self.env.agents if agent not in actions]
        return reports + (newborn if self.env.agents else self.reset(None))


class TurnBased:
    """One copy of a game in which agents take turns."""

    def __init__(self, env: AECEnv[Any, Any, Any]) -> None:
        self.env = env

    def reset(self, seed: int | None) -> list[Report]:
        self.env.reset(seed=seed)
        return self._until_a_turn()

    def step(self, actions: dict[Any, Any]) -> list[Report]:
        self.env.step(actions[self.env.agent_selection])
        reports = self._until_a_turn()
        return reports if self.env.agents else reports + self.reset(None)

    def _until_a_turn(self) -> list[Report]:
        reports = []
        while self.env.agents:
            obs, reward, terminated, truncated, info = self.env.last()
            reports.append(Report(self.env.agent_selection, obs, info, reward, terminated, truncated))
            if not (terminated or truncated):
                break
            self.env.step(None)
        return reports


class PettingZooEnvironment:
    """`num_areas` copies of a game, in its parallel form if it has one. It is a registered id, or a module.

    Agents of one kind, such as `adversary_0` and `adversary_1`, share the behavior `adversary`. Where they move at once
    they are a group, whose reward is the mean of theirs; each keeps as its own what it earned beyond that. So PPO sees
    just what the game paid each agent, and MA-POCA, which adds up a group's rewards, sees the mean.
    Where they take turns, each is a team, so that self-play works.
    """

    def __init__(self, target: str, *, seed: int = 0, num_areas: int = 1) -> None:
        with loading(f"pettingzoo:{target}", PettingZooRegistryError):
            kind, make = _find(target)
            self._games = [kind(make()) for _ in range(num_areas)]
        self._seeds: list[int | None] = [*seeds(seed, num_areas)]
        self._behaviors: dict[str, ForeignBehavior] = {}
        self._batch_spaces: dict[str, Space] = {}
        self._known: dict[Any, tuple[str, int]] = {}  # an agent's name: its behavior's key, and its number
        self._sizes = Counter[str]()  # by a behavior's key: how many names it has had
        self._deciding: dict[str, list[tuple[int, Any]]] = {}  # a behavior's key: the area and name in each row
        self._reply = Reply(reset=True)
        for agent in getattr(self._games[0].env, "possible_agents", ()):
            self._meet(agent, self._games[0])

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return {key: behavior.spec for key, behavior in self._behaviors.items()}

    def send(self, reply: Reply) -> None:
        self._reply = reply

    def receive(self) -> Exchange:
        if self._reply.reset:
            reports = [game.reset(seed) for game, seed in zip(self._games, self._seeds, strict=True)]
            self._seeds = [None] * len(self._games)
        else:
            reports = [game.step(actions) for game, actions in zip(self._games, self._actions(), strict=True)]
        rows = defaultdict(list)
        for area, game in enumerate(self._games):
            for report in reports[area]:
                key, _ = self._known.get(report.agent) or self._meet(report.agent, game)
                rows[key].append((area, report))
        self._deciding = {
            key: [(area, report.agent) for area, report in some if not (report.terminated or report.truncated)]
            for key, some in rows.items()
        }
        return Exchange({key: self._steps(key, some) for key, some in rows.items()})

    def close(self) -> None:
        games, self._games = self._games, []
        for game in games:
            game.env.close()

    def _meet(self, agent: Any, game: Simultaneous | TurnBased) -> tuple[str, int]:
        spaces = game.env.observation_space(agent), game.env.action_space(agent)
        team = len(self._known) if isinstance(game, TurnBased) else 0
        name = re.sub(r"[_ -]?\d+$", "", str(agent)) or "agent"
        if any(b.name == name and (b.observation_space, b.action_space) != spaces for b in self._behaviors.values()):
            name = str(agent)
        if (key := f"{name}?team={team}") not in self._behaviors:
            self._behaviors[key] = ForeignBehavior(name, *spaces)
            self._batch_spaces[key] = batch_space(spaces[1])  # Slow to make; `iterate` reads only its structure.
        self._known[agent] = key, len(self._known)
        self._sizes[key] += 1
        return self._known[agent]

    def _actions(self) -> list[dict[Any, Any]]:
        by_area: list[dict[Any, Any]] = [{} for _ in self._games]
        for key, rows in self._deciding.items():
            if rows:
                batch = iterate(self._batch_spaces[key], self._behaviors[key].actions(self._reply.actions[key]))
                for (area, agent), action in zip(rows, batch, strict=True):
                    by_area[area][agent] = action
        return by_area

    def _steps(self, key: str, rows: list[tuple[int, Report]]) -> Steps:
        behavior, areas = self._behaviors[key], len(self._games)
        area = np.array([area for area, _ in rows])
        names, obs, infos, reward, terminated, truncated, acted = zip(*(report for _, report in rows), strict=True)
        space = behavior.observation_space
        batch: Any = create_empty_array(space, len(rows))
        steps = behavior.steps(
            np.array([self._known[name][1] for name in names]) * areas + area,
            concatenate(space, obs, batch),
            reward,
            terminated,
            truncated,
            [info.get(MASK) if isinstance(info, Mapping) else None for info in infos],
        )
        if isinstance(self._games[0], Simultaneous) and self._sizes[key] > 1:
            mean = np.bincount(area, steps.reward) / np.bincount(area, acted).clip(1)
            steps.group = 1 + list(self._behaviors).index(key) * areas + area
            steps.group_reward = (mean[area] * acted).astype(np.float32)
            steps.reward -= steps.group_reward
        return steps


def _find(target: str) -> tuple[type[Simultaneous | TurnBased], Callable[[], Any]]:
    """Takes MODULE, ID, or MODULE:ID if importing the module registers the id."""
    examples = "pettingzoo:classic/tictactoe-v3 or pettingzoo:mpe2.simple_spread_v4"
    if re.fullmatch(r"\w+(\.\w+)*", target):
        source = importlib.import_module(target)
        if hasattr(source, "parallel_env"):
            return Simultaneous, source.parallel_env
        if hasattr(source, "env"):
            return TurnBased, source.env
        raise SceneError(f"The module {target} has no function parallel_env or env. Name one game, as in {examples}.")
    if not (found := re.fullmatch(r"(?:(?P<module>\w[\w.]*):)?(?P<id>[\w./-]+)", target)):
        raise SceneError(f"pettingzoo:{target} names no module or id. Write it as in {examples}.")
    if found["module"]:
        importlib.import_module(found["module"])
    try:
        return Simultaneous, partial(pettingzoo.make, "parallel", pettingzoo.spec("parallel", found["id"]))
    except PettingZooRegistryError:
        return TurnBased, partial(pettingzoo.make, "aec", found["id"])
