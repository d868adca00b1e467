"""PettingZoo's two interfaces."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from drillyard.adapters.cast import Cast, News
from drillyard.adapters.driver import Scene
from drillyard.envs.exception import UnityActionException

CHOICES = (
    "use UnityAECEnv, in which each agent acts when it asks to",
    "use UnityVectorEnv's send and recv, which return the slots that are ready",
    "pass pad=True, which keeps every agent in each step and marks the idle ones in info['active']",
)


class UnityParallelEnv(Cast, ParallelEnv[str, Any, Any]):  # type: ignore[misc]
    """Every agent of a scene, or of one `behavior`, acting at once. Agents may come and go. See docs/adapters.md.

    A step at which a living agent has no decision to make raises `AsynchronousSceneError`, unless `pad` is set.
    """

    def __init__(self, env: Scene, behavior: str | None = None, *, pad: bool = False) -> None:
        super().__init__(env, behavior)
        self.metadata = {"name": "unity_parallel_v0", "render_modes": []}
        self._pad = pad
        self._latest = News()

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """Restarts every agent. A seed reaches the game only if `env` was a function, which is then called with it."""
        news = self._complete(self._begin(seed))
        return news.obs, news.infos

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]:
        self._driver.check_started()
        if not isinstance(actions, Mapping):
            raise UnityActionException(f"Expected a dict of actions by agent, but got {type(actions).__name__}.")
        if not actions.keys() <= self._latest.obs.keys():  # Those that have just ended may be there, and are ignored.
            stranger = next(name for name in actions if name not in self._latest.obs)
            raise UnityActionException(f"There is no agent {stranger!r} now. Expected the names in `agents`.")
        for role in self._roles.values():
            if role.deciding:
                self._choose(role, list(role.deciding.values()), _column(actions, role.deciding))
        news = self._complete(self._advance())
        return news.obs, news.rewards, news.terminated, news.truncated, news.infos

    def _complete(self, news: News) -> News:
        """Accounts for the living agents that did not report."""
        self.agents = list(self._living)
        if self._pad:
            for name, info in news.infos.items():
                info["active"] = name in self._living
        if idle := [name for name in self.agents if name not in news.obs]:
            if not self._pad:
                problem = f"{len(idle)} of {len(self.agents)} agents, such as {idle[0]}, did not decide at this step"
                raise self._driver.refuse(problem, CHOICES)
            latest, no = self._latest, dict.fromkeys(idle, False)
            for name in idle:
                news.obs[name], news.infos[name] = latest.obs[name], {**latest.infos[name], "active": False}
            news.rewards |= dict.fromkeys(no, 0.0)
            news.terminated |= no
            news.truncated |= no
        self._latest = News(dict(news.obs), infos=dict(news.infos))
        return news


def _column(actions: Mapping[str, Any], names: Mapping[str, int]) -> Any:
    """Returns these agents' actions as one batch."""
    try:
        rows = [actions[name] for name in names]
    except KeyError as error:
        raise UnityActionException(f"Expected an action for every agent, and {error} has none.") from None
    if all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows):
        return {key: [row[key] for row in rows] for key in rows[0]}
    return rows


class UnityAECEnv(Cast, AECEnv[str, Any, Any]):  # type: ignore[misc]
    """The agents of any scene, or of one `behavior`, acting one at a time as they ask to. See docs/adapters.md."""

    def __init__(self, env: Scene, behavior: str | None = None) -> None:
        super().__init__(env, behavior)
        self.metadata = {"name": "unity_aec_v0", "render_modes": [], "is_parallelizable": False}
        self._turns: deque[str] = deque()
        self._obs: dict[str, Any] = {}
        self._paid: list[str] = []  # the agents whose entries in `rewards` may not be zero

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Restarts every agent. A seed reaches the game only if `env` was a function, which is then called with it."""
        news = self._begin(seed)
        self.agents, self._obs = [], {}
        self.rewards: dict[str, float] = {}
        self._cumulative_rewards: dict[str, float] = {}
        self.terminations: dict[str, bool] = {}
        self.truncations: dict[str, bool] = {}
        self.infos: dict[str, dict[str, Any]] = {}
        self._take(news)

    def observe(self, agent: str) -> Any:
        """Returns the agent's latest observation."""
        if agent not in self._obs:
            raise UnityActionException(f"There is no agent {agent!r} now. Expected one of the names in `agents`.")
        return self._obs[agent]

    def step(self, action: Any) -> None:
        if not self._turns or self._turns[0] in self._living:
            self._driver.check_started()
        agent = self._turns[0]
        if role := self._living.get(agent):
            self._choose(role, role.deciding[agent], action)
        elif action is not None:
            raise UnityActionException(f"The episode of {agent} has ended, so its last action must be None.")
        while self._paid:
            self.rewards[self._paid.pop()] = 0.0
        self._cumulative_rewards[agent] = 0.0
        self._turns.popleft()
        if not role:
            self.agents.remove(agent)
            del self._obs[agent], self.rewards[agent], self._cumulative_rewards[agent]
            del self.terminations[agent], self.truncations[agent], self.infos[agent]
        if self._turns:
            self.agent_selection = self._turns[0]
        elif self.agents:
            self._take(self._advance())

    def close(self) -> None:
        self._turns.clear()
        super().close()

    def _take(self, news: News) -> None:
        self.agents += [name for name in news.obs if name not in self._obs]
        self._obs.update(news.obs)
        self.rewards.update(news.rewards)
        self._cumulative_rewards.update(news.rewards)  # An agent is paid once between two of its turns.
        self.terminations.update(news.terminated)
        self.truncations.update(news.truncated)
        self.infos.update(news.infos)
        self._paid, self._turns = list(news.obs), deque(news.obs)
        self.agent_selection = self._turns[0]
