"""What a behavior observes and how it can act. The public names are those of `mlagents_envs`."""

from dataclasses import dataclass
from enum import Enum, IntFlag

import numpy as np

from drillyard.steps import Actions


class DimensionProperty(IntFlag):
    UNSPECIFIED = 0
    NONE = 1
    TRANSLATIONAL_EQUIVARIANCE = 2
    VARIABLE_SIZE = 4


class ObservationType(Enum):
    DEFAULT = 0
    GOAL_SIGNAL = 1


@dataclass(frozen=True, slots=True)
class ObservationSpec:
    """One sensor: a vector [n], an entity list [entities, size] or an image [channels, height, width]."""

    shape: tuple[int, ...]
    dimension_property: tuple[DimensionProperty, ...] = ()
    observation_type: ObservationType = ObservationType.DEFAULT
    name: str = ""
    compressed: bool = False  # an image that travels as PNG and is held as uint8, where 255 means 1.0

    @property
    def dtype(self) -> type[np.uint8] | type[np.float32]:
        return np.uint8 if self.compressed else np.float32


@dataclass(frozen=True, slots=True)
class ActionSpec:
    continuous_size: int = 0
    discrete_branches: tuple[int, ...] = ()

    @property
    def discrete_size(self) -> int:
        return len(self.discrete_branches)

    @property
    def mask_size(self) -> int:
        return sum(self.discrete_branches)

    def is_continuous(self) -> bool:
        return self.continuous_size > 0 and self.discrete_size == 0

    def is_discrete(self) -> bool:
        return self.discrete_size > 0 and self.continuous_size == 0

    def empty_action(self, n_agents: int) -> Actions:
        return Actions(
            np.zeros((n_agents, self.continuous_size), np.float32), np.zeros((n_agents, self.discrete_size), np.int32)
        )

    def random_action(self, n_agents: int) -> Actions:
        """Draws uniformly from [-1, 1] and from each branch. As in `mlagents_envs`, `np.random.seed` fixes the draw."""
        continuous = np.random.uniform(-1, 1, (n_agents, self.continuous_size)).astype(np.float32)
        discrete = np.empty((n_agents, self.discrete_size), np.int32)
        for branch, size in enumerate(self.discrete_branches):
            discrete[:, branch] = np.random.randint(0, size, n_agents, np.int32)
        return Actions(continuous, discrete)

    @staticmethod
    def create_continuous(continuous_size: int) -> "ActionSpec":
        return ActionSpec(continuous_size)

    @staticmethod
    def create_discrete(discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(0, tuple(discrete_branches))

    @staticmethod
    def create_hybrid(continuous_size: int, discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(continuous_size, tuple(discrete_branches))


@dataclass(frozen=True, slots=True)
class BehaviorSpec:
    observation_specs: tuple[ObservationSpec, ...]
    action_spec: ActionSpec


def split_team(key: str) -> tuple[str, int]:
    """Splits `Name?team=1` into the behavior's name and its team. No suffix means team 0."""
    name, found, team = key.rpartition("?team=")
    return (name, int(team)) if found and team.removeprefix("-").isdecimal() else (key, 0)
