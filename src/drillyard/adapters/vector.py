"""Gymnasium's vector interface, and EnvPool's `send` and `recv`."""

from typing import Any, TypeAlias

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from drillyard.adapters.batch import Batch
from drillyard.adapters.driver import Scene
from drillyard.adapters.errors import AdapterError
from drillyard.adapters.slots import Frame
from drillyard.adapters.spaces import action_space, observation, observation_space
from drillyard.steps import Array

Step: TypeAlias = tuple[Any, Array, Array, Array, dict[str, Any]]


class UnityVectorEnv(VectorEnv[Any, Any, Array]):
    """The agents of one behavior, in one player or several, as a vector of `num_envs` slots. See docs/adapters.md.

    `num_envs` defaults to the number of agents that decide first. A step at which some slot has no decision to make
    raises `AsynchronousSceneError`, unless `pad` is set; `send` and `recv` take any scene.
    """

    def __init__(
        self, env: Scene, behavior: str | None = None, *, num_envs: int | None = None, pad: bool = False
    ) -> None:
        self.closed = True  # Gymnasium 1.1 closes an environment when it is collected, even a half-made one.
        self._batch = batch = Batch(env, behavior, num_envs, pad)
        self.closed = False
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}
        self.behavior_spec, self.num_envs = batch.spec, batch.size
        self.single_observation_space = observation_space(batch.spec)
        self.single_action_space = action_space(batch.spec.action_spec)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Restarts every agent. A seed reaches the game only if `env` was a function, which is then called with it."""
        if options and not np.all(options.get("reset_mask", True)):
            raise AdapterError("A game restarts all of its agents or none, so leave reset_mask out. Slots autoreset.")
        super().reset(seed=seed)
        obs, *_, info = self._whole(self._batch.reset(seed))
        return obs, info

    def step(self, actions: Any) -> Step:
        return self._whole(self._batch.step(self._batch.checked(actions)))

    def async_reset(self, *, seed: int | None = None) -> None:
        """Restarts every agent without waiting. `recv` returns their first observations."""
        super().reset(seed=seed)
        self._batch.restart(seed)

    def send(self, actions: Any, env_id: Array) -> None:
        """Gives an action to each listed slot that is active. A player goes on once all of its slots have theirs."""
        self._batch.send(actions, env_id)

    def recv(self) -> Step:
        """Waits for the player that has been running longest, and returns the slots in which something happened."""
        frame = self._batch.receive()
        info = self._info(frame)
        ready = np.flatnonzero(frame.active | frame.terminated | frame.truncated)
        info = {key: value[ready] if isinstance(value, np.ndarray) else value for key, value in info.items()}
        info["env_id"] = ready
        obs = [sensor[ready] for sensor in frame.obs]
        return observation(obs), frame.reward[ready], frame.terminated[ready], frame.truncated[ready], info

    def action_masks(self) -> Array:
        """[num_envs, sum of branch sizes]: true where a choice is allowed."""
        return self._batch.allowed.copy()

    def close_extras(self, **kwargs: Any) -> None:
        self._batch.driver.close()

    def _whole(self, frame: Frame) -> Step:
        return observation(frame.obs), frame.reward, frame.terminated, frame.truncated, self._info(frame)

    def _info(self, frame: Frame) -> dict[str, Any]:
        info: dict[str, Any] = {"active": frame.active, "first": frame.first, "group_id": frame.group}
        info.update(self._batch.labels())
        if frame.allowed.size:
            info["action_mask"] = frame.allowed.copy()
        everyone = np.ones(self.num_envs, bool)  # Gymnasium pairs each key with a mask of the slots that have it.
        info.update({f"_{key}": everyone for key in info})
        if frame.final_obs:
            info["final_obs"] = finals = np.empty(self.num_envs, object)
            for slot, sensors in frame.final_obs.items():
                finals[slot] = observation(sensors)
            info["_final_obs"] = info["_final_info"] = frame.terminated | frame.truncated
            info["final_info"] = {}
        return info
