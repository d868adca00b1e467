"""The records of the low-level API, shaped as in `mlagents_envs`: views of `Steps` that can be indexed by agent id."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from drillyard.envs.exception import UnityActionException
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Actions, Array, Steps, as_floats

AgentId: TypeAlias = int
GroupId: TypeAlias = int
BehaviorName: TypeAlias = str
_Step = TypeVar("_Step")


class ActionTuple(Actions):
    """Actions for n agents: `continuous` [n, size] and `discrete` [n, branches]. Either may be left out."""

    __slots__ = ()

    def __init__(self, continuous: ArrayLike | None = None, discrete: ArrayLike | None = None) -> None:
        super().__init__(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32))
        try:
            if continuous is not None:
                self.add_continuous(continuous)
            if discrete is not None:
                self.add_discrete(discrete)
        except (TypeError, ValueError, OverflowError) as error:
            raise UnityActionException(f"Expected arrays of numbers, with a row for each agent ({error}).") from None


class DecisionStep(NamedTuple):
    """One agent's row of `DecisionSteps`."""

    obs: list[Array]
    reward: float
    agent_id: AgentId
    action_mask: list[Array] | None
    group_id: GroupId
    group_reward: float


class TerminalStep(NamedTuple):
    """One agent's row of `TerminalSteps`."""

    obs: list[Array]
    reward: float
    interrupted: bool
    agent_id: AgentId
    group_id: GroupId
    group_reward: float


class _ByAgent(Mapping[AgentId, _Step]):
    agent_id: Array

    @cached_property
    def agent_id_to_index(self) -> dict[AgentId, int]:
        return dict(zip(self.agent_id.tolist(), itertools.count()))

    def __len__(self) -> int:
        return len(self.agent_id)

    def __iter__(self) -> Iterator[AgentId]:
        yield from self.agent_id.tolist()

    def __contains__(self, agent_id: object) -> bool:
        return agent_id in self.agent_id_to_index

    def _row(self, agent_id: AgentId) -> int:
        if agent_id not in self:
            raise KeyError(f"Agent {agent_id} is not in these {type(self).__name__}.")
        return self.agent_id_to_index[agent_id]


@dataclass(eq=False)
class DecisionSteps(_ByAgent[DecisionStep]):
    """The n agents of one behavior that are waiting for an action."""

    obs: list[Array]  # [n, *shape] float32 per sensor
    reward: Array  # [n] float32, earned since the agent's previous report
    agent_id: Array  # [n] int32
    action_mask: list[Array] | None  # [n, branch size] bool per branch, true where forbidden; None without branches
    group_id: Array  # [n] int32; 0 means no group
    group_reward: Array  # [n] float32

    def __getitem__(self, agent_id: AgentId) -> DecisionStep:
        row = self._row(agent_id)
        obs = [sensor[row] for sensor in self.obs]
        mask = None if self.action_mask is None else [branch[row] for branch in self.action_mask]
        return DecisionStep(obs, self.reward[row], agent_id, mask, self.group_id[row], self.group_reward[row])

    @classmethod
    def of(cls, steps: Steps, spec: ActionSpec) -> Self:
        """Takes rows that are all deciding."""
        mask = None
        if spec.discrete_branches:
            forbidden, edges = ~steps.allowed, itertools.accumulate(spec.discrete_branches, initial=0)
            mask = [forbidden[:, start:end] for start, end in itertools.pairwise(edges)]
        agent, group = steps.agent.astype(np.int32), steps.group.astype(np.int32)
        return cls(list(map(as_floats, steps.obs)), steps.reward, agent, mask, group, steps.group_reward)

    @classmethod
    def empty(cls, spec: BehaviorSpec) -> Self:
        floats, ids = np.zeros(0, np.float32), np.zeros(0, np.int32)
        mask = [np.zeros((0, size), np.bool_) for size in spec.action_spec.discrete_branches] or None
        return cls(_no_observations(spec), floats, ids, mask, ids, floats)


@dataclass(eq=False)
class TerminalSteps(_ByAgent[TerminalStep]):
    """The n agents of one behavior whose episodes have ended. The shared fields are those of `DecisionSteps`."""

    obs: list[Array]
    reward: Array
    interrupted: Array  # [n] bool; the episode ended by a time limit rather than by the game's rules
    agent_id: Array
    group_id: Array
    group_reward: Array

    def __getitem__(self, agent_id: AgentId) -> TerminalStep:
        row = self._row(agent_id)
        obs, interrupted = [sensor[row] for sensor in self.obs], self.interrupted[row]
        return TerminalStep(obs, self.reward[row], interrupted, agent_id, self.group_id[row], self.group_reward[row])

    @classmethod
    def of(cls, steps: Steps) -> Self:
        """Takes rows that have all ended."""
        agent, group = steps.agent.astype(np.int32), steps.group.astype(np.int32)
        return cls(list(map(as_floats, steps.obs)), steps.reward, steps.interrupted, agent, group, steps.group_reward)

    @classmethod
    def empty(cls, spec: BehaviorSpec) -> Self:
        floats, ids = np.zeros(0, np.float32), np.zeros(0, np.int32)
        return cls(_no_observations(spec), floats, np.zeros(0, np.bool_), ids, ids, floats)


def _no_observations(spec: BehaviorSpec) -> list[Array]:
    return [np.zeros((0, *sensor.shape), np.float32) for sensor in spec.observation_specs]
