"""Stable-Baselines3's vector interface."""

from typing import Any

from gymnasium import Wrapper, spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from drillyard.adapters.batch import Batch
from drillyard.adapters.driver import Scene
from drillyard.adapters.errors import AdapterError
from drillyard.adapters.slots import Frame
from drillyard.adapters.spaces import action_space, best_choices, numbers, observation, observation_space
from drillyard.steps import Actions, Array


class UnitySB3VecEnv(VecEnv):
    """`UnityVectorEnv` for Stable-Baselines3 and for sb3-contrib's MaskablePPO. See docs/adapters.md.

    That library has no hybrid actions, so they become one Box: the continuous actions, and then a score for each
    choice of each branch. The allowed choice with the highest score is taken.
    """

    def __init__(
        self, env: Scene, behavior: str | None = None, *, num_envs: int | None = None, pad: bool = False
    ) -> None:
        self._batch = batch = Batch(env, behavior, num_envs, pad)
        self._actions: Actions | None = None
        self.behavior_spec, self.render_mode = batch.spec, None
        spec = batch.spec.action_spec
        self._scores = spec.mask_size if spec.continuous_size else 0
        actions = spaces.Box(-1, 1, (spec.continuous_size + self._scores,)) if self._scores else action_space(spec)
        super().__init__(batch.size, observation_space(batch.spec), actions)

    def reset(self) -> VecEnvObs:
        frame = self._batch.reset(self._seeds[0])
        self._reset_seeds()
        self._reset_options()
        self._actions, self.reset_infos = None, self._infos(frame)
        return observation(frame.obs)  # type: ignore[no-any-return]

    def step_async(self, actions: Array) -> None:
        self._actions = self._batch.checked(self._hybrid(actions) if self._scores else actions)

    def step_wait(self) -> VecEnvStepReturn:
        actions, self._actions = self._actions, None
        if actions is None:
            raise AdapterError("Call step_async() before step_wait().")
        frame = self._batch.step(actions)
        return observation(frame.obs), frame.reward, frame.terminated | frame.truncated, self._infos(frame)

    def action_masks(self) -> Array:
        """[num_envs, sum of branch sizes]: true where a choice is allowed."""
        return self._batch.allowed.copy()

    def close(self) -> None:
        self._batch.driver.close()

    # A slot is not an environment of its own, so these four speak of the one object that all slots share.

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        result = getattr(self, method_name)(*args, **kwargs)
        return [result[slot] if method_name == "action_masks" else result for slot in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _hybrid(self, action: Any) -> dict[str, Array]:
        spec = self.behavior_spec.action_spec
        action = numbers(action, (self.num_envs, spec.continuous_size + self._scores), "fiu", "numbers")
        choices = best_choices(action[:, spec.continuous_size :], self._batch.allowed, spec.discrete_branches)
        return {
            "continuous": action[:, : spec.continuous_size],
            "discrete": choices[:, 0] if spec.discrete_size == 1 else choices,
        }

    def _infos(self, frame: Frame) -> list[dict[str, Any]]:
        infos: list[dict[str, Any]]
        if self._batch.pad:
            marks = zip(frame.active.tolist(), frame.first.tolist(), strict=True)
            infos = [{"active": active, "first": first} for active, first in marks]
        else:
            infos = [{} for _ in range(self.num_envs)]
        for slot, sensors in frame.final_obs.items():
            infos[slot]["terminal_observation"] = observation(sensors)
            infos[slot]["TimeLimit.truncated"] = bool(frame.truncated[slot])
        return infos
