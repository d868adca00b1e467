"""A Gymnasium environment as an `Environment`, for `--env gym:ID`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from drillyard.adapters.errors import needs_extra
from drillyard.adapters.loading import loading, seeds
from drillyard.errors import SceneError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Actions, Exchange, Reply

with needs_extra("gym"):
    import gymnasium
    from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

    from drillyard.adapters.foreign import MASK, ForeignBehavior


class GymnasiumEnvironment:
    """`num_areas` copies of an environment, as the agents of one behavior. It is named after the id: `CartPole-v1`.

    The copies reset on the step after their ending, and sit that step out, as a Unity agent may between episodes.
    """

    def __init__(self, id: str, *, seed: int = 0, num_areas: int = 1) -> None:
        if not re.fullmatch(r"(\w[\w.]*:)?[^:]*", id):
            raise SceneError(
                f"Cannot open gym:{id}. Write gym:ID, or gym:MODULE:ID if importing a module registers it."
            )
        with loading(f"gym:{id}", gymnasium.error.Error):
            first = gymnasium.make(id)
            try:
                name = (first.spec.id if first.spec else id).rpartition("/")[2]
                self._behavior = ForeignBehavior(name, first.observation_space, first.action_space)
                self._asks_for_masks = first.has_wrapper_attr("action_masks")  # MaskablePPO's convention
                native = None if num_areas == 1 or self._asks_for_masks else _native(first, num_areas)
            except BaseException:
                first.close()
                raise
            if native is None:
                makers = [lambda: first, *[lambda: gymnasium.make(id)] * (num_areas - 1)]
                self._copies: Any = SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode.NEXT_STEP)
            else:
                self._copies = native
                first.close()
        self._key = f"{name}?team=0"
        self._seed: int | None = seeds(seed, 1)[0]
        self._agents = np.arange(num_areas)
        self._deciding = np.ones(num_areas, bool)
        self._reply = Reply(reset=True)

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return {self._key: self._behavior.spec}

    def send(self, reply: Reply) -> None:
        self._reply = reply

    def receive(self) -> Exchange:
        if self._reply.reset:
            (obs, info), self._seed = self._copies.reset(seed=self._seed), None
            reward = terminated = truncated = np.zeros(len(self._agents))
        else:
            obs, reward, terminated, truncated, info = self._copies.step(self._behavior.actions(self._actions()))
        steps = self._behavior.steps(self._agents, obs, reward, terminated, truncated, self._masks(info))
        self._deciding = ~steps.ended
        return Exchange({self._key: steps})

    def _actions(self) -> Actions:
        """Returns an action for every copy, with zeros for those that sit this step out."""
        given = self._reply.actions.get(self._key)
        if given is not None and len(given) == len(self._agents):
            return given
        whole = self._behavior.spec.action_spec.empty_action(len(self._agents))
        if given is not None:
            whole.continuous[self._deciding], whole.discrete[self._deciding] = given.continuous, given.discrete
        return whole

    def _masks(self, info: Mapping[str, Any]) -> Any:
        if self._asks_for_masks:
            return list(self._copies.call("action_masks"))
        if MASK not in info or np.all(given := info.get(f"_{MASK}", True)):
            return info.get(MASK)
        return [mask if has_one else None for mask, has_one in zip(info[MASK], given, strict=True)]

    def close(self) -> None:
        self._copies.close()


def _native(single: gymnasium.Env[Any, Any], count: int) -> VectorEnv[Any, Any, Any] | None:
    """Returns the environment's own vector implementation, unless it shows signs of being a different task."""
    spec = single.spec
    if spec is None or spec.vector_entry_point is None or spec.additional_wrappers:
        return None
    native = gymnasium.make_vec(spec, count, "vector_entry_point")
    if (
        native.metadata.get("autoreset_mode") == AutoresetMode.NEXT_STEP
        and not (native.metadata.get("jax") or native.metadata.get("torch"))
        and native.single_observation_space == single.observation_space
        and native.single_action_space == single.action_space
    ):
        return native
    native.close()
    return None
