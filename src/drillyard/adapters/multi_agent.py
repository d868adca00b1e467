"""PettingZoo's two interfaces."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from drillyard.adapters.cast import Cast, News
from drillyard.adapters.driver import Scene
from drillyard.adapters.errors import AdapterError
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
        self._ended: list[str] = []

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """Restarts every agent. A seed reaches the game only if `env` was a function, which is then called with it."""
        news = self._mark(self._begin(seed))
        return news.obs, news.infos

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]:
        self._driver.check_started()
        if not isinstance(actions, Mapping):
            raise UnityActionException(f"Expected a dict of actions by agent, but got {type(actions).__name__}.")
        if strangers := (actions.keys() - self._living.keys()).difference(self._ended):  # The latter are ignored.
            raise UnityActionException(f"There is no agent {strangers.pop()!r} now. Expected the names in `agents`.")
        for role in self._roles.values():
            if len(role.deciding):
                role.choose_all(_column(actions, role.names[role.deciding].tolist()))
        news = self._mark(self._advance())
        return news.obs, news.rewards, news.terminated, news.truncated, news.infos

    def _mark(self, news: News) -> News:
        """Accounts for the living agents that did not report."""
        self.agents, self._ended = list(self._living), news.ended
        if self._pad:
            for info in news.infos.values():
                info["active"] = False
            for name in news.deciding:
                news.infos[name]["active"] = True
        elif len(news.deciding) < len(self.agents):
            idle = sorted(self._living.keys() - news.deciding)
            problem = f"{len(idle)} of {len(self.agents)} agents, such as {idle[0]}, did not decide at this step"
            raise self._driver.refuse(problem, CHOICES)
        return news


def _column(actions: Mapping[str, Any], names: list[str]) -> Any:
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

    rewards: dict[str, float]
    _cumulative_rewards: dict[str, float]

    def __init__(self, env: Scene, behavior: str | None = None) -> None:
        super().__init__(env, behavior)
        self.metadata = {"name": "unity_aec_v0", "render_modes": [], "is_parallelizable": False}
        self._turns: deque[str] = deque()
        self._obs: dict[str, Any] = {}
        self._paid = False  # whether `rewards` holds those of the latest exchange, rather than zeros

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Restarts every agent. A seed reaches the game only if `env` was a function, which is then called with it."""
        self._turns.clear()
        self._take(self._begin(seed))

    def observe(self, agent: str) -> Any:
        """Returns the agent's latest observation."""
        if agent not in self._obs:
            raise UnityActionException(f"There is no agent {agent!r} now. Expected one of the names in `agents`.")
        return self._obs[agent]

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._check_turn()
        return super().last(observe)  # type: ignore[no-any-return]

    def step(self, action: Any) -> None:
        self._check_turn()
        agent = self._turns[0]
        if seat := self._living.get(agent):
            seat[0].choose(seat[1], action)
        elif action is not None:
            raise UnityActionException(f"The episode of {agent} has ended, so its last action must be None.")
        if self._paid:
            self.rewards, self._paid = dict.fromkeys(self.rewards, 0.0), False
        self._cumulative_rewards[agent] = 0.0
        self._turns.popleft()
        if not seat:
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

    def _check_turn(self) -> None:
        if not self._turns:
            self._driver.check_started()
            raise AdapterError("The last step was interrupted. Call reset() first.")

    def _take(self, news: News) -> None:
        self.agents, self._obs, self.infos = list(news.obs), news.obs, news.infos
        self.terminations, self.truncations = news.terminated, news.truncated
        self.rewards = news.rewards
        self._cumulative_rewards = dict(news.rewards)  # Every agent has had a turn since it was last paid.
        self._paid, self._turns = True, deque(news.ended + news.deciding)
        self.agent_selection = self._turns[0]
