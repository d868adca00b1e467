"""`mlagents_envs`' `UnityEnvironment`, as a face on any `Environment`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

import numpy as np

from drillyard.envs.base_env import AgentId, BehaviorName, DecisionSteps, TerminalSteps
from drillyard.envs.environment import Environment
from drillyard.envs.exception import NonFiniteError, UnityActionException, UnknownAgentError
from drillyard.envs.side_channels import SideChannel, SideChannelManager
from drillyard.errors import PlayerError
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Actions, Array, Reply, Steps

if TYPE_CHECKING:
    from drillyard.wire.observations import FloatOrder


class UnityEnvironment:
    """Launches a build, or without a `file_name` waits for the Editor, and steps it. See docs/low-level-api.md.

    Code that works on raw `Steps` can drive `environment` and `side_channels` itself, instead of `reset` and `step`.
    """

    environment: Environment
    side_channels: SideChannelManager

    def __init__(
        self,
        file_name: str | os.PathLike[str] | None = None,
        worker_id: int = 0,
        base_port: int | None = None,
        seed: int = 0,
        no_graphics: bool = False,
        no_graphics_monitor: bool = False,
        timeout_wait: float = 60,
        additional_args: Sequence[str] | None = None,
        side_channels: Iterable[SideChannel] | None = None,
        log_folder: str | os.PathLike[str] | None = None,
        num_areas: int = 1,
        *,
        float_order: "FloatOrder" = "auto",
    ) -> None:
        from drillyard.envs.player import UnityPlayer  # Only a real player needs gRPC.

        channels = SideChannelManager(side_channels)
        player = UnityPlayer(
            file_name,
            worker_id=worker_id,
            base_port=base_port,
            seed=seed,
            no_graphics=no_graphics or (no_graphics_monitor and worker_id != 0),
            timeout_wait=timeout_wait,
            additional_args=additional_args,
            log_folder=log_folder,
            num_areas=num_areas,
            float_order=float_order,
        )
        self._open(player, channels)

    @classmethod
    def wrap(cls, environment: Environment, side_channels: Iterable[SideChannel] | None = None) -> Self:
        """Gives this interface to an environment that has not been stepped yet, such as a Python scene."""
        self = cls.__new__(cls)
        self._open(environment, SideChannelManager(side_channels))
        return self

    def _open(self, environment: Environment, side_channels: SideChannelManager) -> None:
        self.environment, self.side_channels = environment, side_channels
        self._steps: Mapping[str, Steps] = {}
        self._actions: dict[str, Actions] = {}
        self._started = self._waiting = self._closed = False

    @property
    def behavior_specs(self) -> Mapping[BehaviorName, BehaviorSpec]:
        """The behaviors met so far, by `Name?team=N`. It is empty before the first reset."""
        return MappingProxyType(self.environment.specs)

    def reset(self) -> None:
        """Restarts every agent, and runs the game until one of them reports."""
        self._check_open()
        if self._waiting:
            self._receive()
        self._send(Reply(reset=True))
        self._receive()

    def step(self) -> None:
        """Sends the actions that were set, or else zeros, and runs the game until some agent reports."""
        self._check_open()
        if not self._waiting:  # After Ctrl-C in a notebook, the step that was interrupted is still under way.
            actions = {name: self._actions_for(name) for name in self._steps}
            self._send(Reply(actions, reset=not self._started))
        self._receive()

    def get_steps(self, behavior_name: BehaviorName) -> tuple[DecisionSteps, TerminalSteps]:
        """Returns the behavior's agents that want an action, and those whose episode has ended, in this step."""
        spec, steps = self._spec(behavior_name), self._steps.get(behavior_name)
        if steps is None:
            return DecisionSteps.empty(spec), TerminalSteps.empty(spec)
        ended = np.count_nonzero(steps.ended)
        if ended == 0:
            return DecisionSteps.of(steps, spec.action_spec), TerminalSteps.empty(spec)
        if ended == len(steps):
            return DecisionSteps.empty(spec), TerminalSteps.of(steps)
        return DecisionSteps.of(steps[~steps.ended], spec.action_spec), TerminalSteps.of(steps[steps.ended])

    def set_actions(self, behavior_name: BehaviorName, action: Actions) -> None:
        """Sets an action for each row of the behavior's `DecisionSteps`, in their order."""
        spec = self._spec(behavior_name).action_spec
        self._actions[behavior_name] = _checked(action, spec, self._deciding_count(behavior_name), behavior_name)

    def set_action_for_agent(self, behavior_name: BehaviorName, agent_id: AgentId, action: Actions) -> None:
        """Sets one agent's action, which is given as a single row."""
        action = _checked(action, self._spec(behavior_name).action_spec, 1, behavior_name)
        steps = self._steps.get(behavior_name)
        if steps is None or not (rows := steps.agent[~steps.ended] == agent_id).any():
            raise UnknownAgentError(
                f"Agent {agent_id} of {behavior_name!r} did not ask for a decision in this step. "
                "Expected one of the ids in its DecisionSteps."
            )
        actions = self._actions_for(behavior_name)
        actions.continuous[rows], actions.discrete[rows] = action.continuous, action.discrete

    def close(self) -> None:
        """Ends the game. It may be called more than once."""
        self._closed = True
        self.environment.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, reply: Reply) -> None:
        reply.side_channel = self.side_channels.generate_side_channel_messages()
        self.environment.send(reply)
        self._started = self._waiting = True

    def _receive(self) -> None:
        exchange = self.environment.receive()
        self._steps, self._actions, self._waiting = exchange.steps, {}, False
        if exchange.side_channel:
            self.side_channels.process_side_channel_message(exchange.side_channel)
        for name, steps in exchange.steps.items():
            check_finite(steps, self.environment.specs[name], name)

    def _deciding_count(self, name: str) -> int:
        steps = self._steps.get(name)
        return 0 if steps is None else len(steps) - int(np.count_nonzero(steps.ended))

    def _actions_for(self, name: str) -> Actions:
        if name not in self._actions:
            self._actions[name] = self._spec(name).action_spec.empty_action(self._deciding_count(name))
        return self._actions[name]

    def _spec(self, name: str) -> BehaviorSpec:
        self._check_open()
        specs = self.environment.specs
        if not isinstance(name, str) or name not in specs:
            hint = f"Expected one of {list(specs)}." if self._started else "Call reset() first."
            raise UnityActionException(f"There is no behavior {name!r}. {hint}")
        return specs[name]

    def _check_open(self) -> None:
        if self._closed:
            raise PlayerError("This environment has been closed. Make a new one to go on.")


def _checked(action: Actions, spec: ActionSpec, n: int, name: str) -> Actions:
    """Returns a copy of a user's action, if it fits."""
    if not isinstance(action, Actions):
        raise UnityActionException(
            f"Expected an ActionTuple(continuous=..., discrete=...) for {name!r}, but got {type(action).__name__}."
        )
    return Actions(
        _checked_part(action.continuous, (n, spec.continuous_size), np.float32, name),
        _checked_part(action.discrete, (n, spec.discrete_size), np.int32, name),
    )


def _checked_part(part: Array, shape: tuple[int, int], dtype: type[np.generic], name: str) -> Array:
    given = np.asarray(part)
    if given.shape == shape and given.dtype.kind in "biuf":
        return given.astype(dtype)
    if not given.size and 0 in shape:
        return np.empty(shape, dtype)
    raise UnityActionException(
        f"{name!r} expected {'discrete' if dtype is np.int32 else 'continuous'} actions of shape {shape}, as numbers "
        f"with a row for each agent that asked for a decision, but got {given.dtype} of shape {given.shape}."
    )


def check_finite(steps: Steps, spec: BehaviorSpec, name: str) -> None:
    """Raises `NonFiniteError`. As in `mlagents_envs`, images are not searched."""
    for index, column in enumerate((steps.reward, steps.group_reward, *steps.obs), -2):
        if column.ndim < 4 and np.count_nonzero(finite := np.isfinite(column)) != column.size:
            row, *place = np.argwhere(~finite)[0].tolist()
            where = ("reward", "group reward")[index] if index < 0 else f"sensor {spec.observation_specs[index].name!r}"
            raise NonFiniteError(
                f"Agent {steps.agent[row]} of {name!r} sent {column[row, *place]} in its {where}"
                f"{f' at {place}' if place else ''}. Look for a division by zero or an overflow in the game."
            )
