"""The records that pass between an environment and whoever drives it. Agents are always the first axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(slots=True)
class Steps:
    """What n agents of one behavior reported in one exchange, in the order in which they reported it.

    A row either ends an episode or asks for a decision. One id can have several rows: usually an ending and then
    the first decision of its next episode. The arrays are never changed after they are handed over.
    """

    agent: Array  # [n] int64; an id may return in a later episode
    obs: tuple[Array, ...]  # [n, *shape] per sensor, of its spec's dtype; images are channels first, row 0 on top
    reward: Array  # [n] float32, earned since the agent's previous report
    ended: Array  # [n] bool; every other row is owed an action
    interrupted: Array  # [n] bool; the episode ended by a time limit rather than by the game's rules
    allowed: Array  # [n, sum of branch sizes] bool; stale where the episode ended
    group: Array  # [n] int64; 0 means no group
    group_reward: Array  # [n] float32

    def __len__(self) -> int:
        return len(self.agent)

    def __getitem__(self, rows: Array | slice) -> "Steps":
        return Steps(
            self.agent[rows],
            tuple(sensor[rows] for sensor in self.obs),
            self.reward[rows],
            self.ended[rows],
            self.interrupted[rows],
            self.allowed[rows],
            self.group[rows],
            self.group_reward[rows],
        )

    def deciding(self) -> "Steps":
        """Returns the rows that are owed an action."""
        return self[~self.ended] if np.count_nonzero(self.ended) else self

    @staticmethod
    def join(parts: Sequence["Steps"]) -> "Steps":
        if len(parts) == 1:
            return parts[0]
        return Steps(
            np.concatenate([part.agent for part in parts]),
            tuple(np.concatenate(sensor) for sensor in zip(*(part.obs for part in parts), strict=True)),
            np.concatenate([part.reward for part in parts]),
            np.concatenate([part.ended for part in parts]),
            np.concatenate([part.interrupted for part in parts]),
            np.concatenate([part.allowed for part in parts]),
            np.concatenate([part.group for part in parts]),
            np.concatenate([part.group_reward for part in parts]),
        )


@dataclass(slots=True)
class Actions:
    """One action for each of n deciding agents, on the game's scale."""

    continuous: Array  # [n, continuous size] float32
    discrete: Array  # [n, branches] int32

    def __len__(self) -> int:
        return len(self.continuous)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.continuous[rows], self.discrete[rows])

    def add_continuous(self, continuous: ArrayLike) -> None:
        """Replaces the continuous actions, as `mlagents_envs`' `ActionTuple` does."""
        self.continuous = np.asarray(continuous, np.float32)
        if not self.discrete.size:
            self.discrete = np.zeros((*self.continuous.shape[:1], 0), np.int32)

    def add_discrete(self, discrete: ArrayLike) -> None:
        """Replaces the discrete actions, as `mlagents_envs`' `ActionTuple` does."""
        self.discrete = np.asarray(discrete, np.int32)
        if not self.continuous.size:
            self.continuous = np.zeros((*self.discrete.shape[:1], 0), np.float32)


@dataclass(slots=True)
class Exchange:
    """One message from an environment."""

    steps: Mapping[str, Steps]  # by `Name?team=N`; behaviors with nothing to report are left out
    side_channel: bytes = b""


@dataclass(slots=True)
class Reply:
    """The answer to an exchange. The environment applies the side channel first."""

    actions: Mapping[str, Actions] = field(default_factory=dict)  # a row for each deciding row, in order
    reset: bool = False  # restart every agent, with no endings reported; the actions are ignored
    side_channel: bytes = b""


def as_floats(obs: Array) -> Array:
    """Returns an observation as a model sees it: float32, with images in [0, 1]."""
    return np.divide(obs, 255, dtype=np.float32) if obs.dtype == np.uint8 else obs
