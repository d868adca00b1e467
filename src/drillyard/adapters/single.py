"""Gymnasium's interface for one agent."""

from typing import Any

from gymnasium import Env
from gymnasium.envs.registration import EnvSpec

from drillyard.adapters.driver import Driver, Scene
from drillyard.adapters.errors import AdapterError
from drillyard.adapters.slots import Frame
from drillyard.adapters.spaces import action_space, observation, observation_space, sampling_masks, to_actions
from drillyard.steps import Array


class UnityGymEnv(Env[Any, Any]):
    """A scene in which one agent at a time has the behavior. See docs/adapters.md."""

    def __init__(self, env: Scene, behavior: str | None = None) -> None:
        self._driver = Driver(env, behavior)
        with self._driver.opening():
            self._driver.reset()
            (self._name,) = self._driver.tables
            self._frame()
        self._driver.stop()
        self.behavior_spec = self._driver.tables[self._name].spec
        self.observation_space = observation_space(self.behavior_spec)
        self.action_space = action_space(self.behavior_spec.action_spec)
        if not self._driver.can_reseed:
            self.spec = EnvSpec("drillyard/Unity-v0", nondeterministic=True)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Restarts the scene. A seed reaches the game only if `env` was a function, which is then called with it."""
        super().reset(seed=seed)
        self._driver.reset(seed)
        frame = self._frame()
        return observation([sensor[0] for sensor in frame.obs]), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._driver.check_started()
        self._driver.step({self._name: to_actions(self.behavior_spec.action_spec, action, ())}, stop_when_empty=True)
        frame = self._frame()
        if frame.final_obs:
            self._driver.stop()
        obs = observation(frame.final_obs[0] if frame.final_obs else [sensor[0] for sensor in frame.obs])
        return obs, float(frame.reward[0]), bool(frame.terminated[0]), bool(frame.truncated[0]), self._info()

    def action_masks(self) -> Array:
        """[sum of branch sizes]: true where a choice is allowed."""
        return self._allowed.copy()

    def close(self) -> None:
        self._driver.close()

    def _frame(self) -> Frame:
        table = self._driver.tables[self._name]
        if table.size > 1:
            self._driver.stop()
            raise AdapterError(
                f"UnityGymEnv is for one agent, and {self._name!r} has {table.size}. "
                "Use UnityVectorEnv or UnitySB3VecEnv, which give each a slot, or UnityParallelEnv."
            )
        frame = table.frame()
        self._allowed: Array = frame.allowed[0]
        return frame

    def _info(self) -> dict[str, Any]:
        if not len(self._allowed):
            return {}
        (mask,) = sampling_masks(self.behavior_spec.action_spec, self._allowed[None])
        return {"action_mask": mask}
