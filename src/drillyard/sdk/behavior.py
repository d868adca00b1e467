"""An agent's settings: what Unity's Behavior Parameters and Decision Requester components hold."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from pathlib import Path
from typing import TypeAlias

from drillyard.errors import SceneError
from drillyard.inference import Policy
from drillyard.specs import BehaviorSpec

Model: TypeAlias = str | Path | Callable[[BehaviorSpec], Policy]  # an .onnx file, or a function that makes a policy


class BehaviorType(StrEnum):
    DEFAULT = "default"  # the trainer if there is one, else the model if there is one, else the heuristic
    HEURISTIC = "heuristic"
    INFERENCE = "inference"


@dataclass(frozen=True)
class Behavior:
    """What an agent observes, how it acts and who decides for it. Agents with one name learn one policy."""

    name: str
    _: KW_ONLY
    observation_size: int = 0  # how many numbers `collect_observations` adds
    stacked_vectors: int = 1
    continuous_size: int = 0
    discrete_branches: Sequence[int] = ()
    team: int = 0
    type: BehaviorType = BehaviorType.DEFAULT
    model: Model | None = None
    deterministic: bool = False

    def __post_init__(self) -> None:
        if min(self.observation_size, self.continuous_size) < 0 or self.stacked_vectors < 1:
            raise SceneError(f"The behavior {self.name} needs sizes of 0 or more, and stacked_vectors of 1 or more.")
        if isinstance(self.discrete_branches, int) or min(self.discrete_branches, default=1) < 1:
            raise SceneError(
                f"The behavior {self.name} has discrete_branches={self.discrete_branches}. "
                "List how many choices each branch has, as in [3, 2]."
            )
        if self.type not in list(BehaviorType):
            raise SceneError(f"The behavior {self.name} has type {self.type!r}. Use one of: {', '.join(BehaviorType)}.")

    @property
    def key(self) -> str:
        return f"{self.name}?team={self.team}"


@dataclass(frozen=True, slots=True)
class DecisionRequester:
    """Asks for a decision every `period` steps, counted by the Academy rather than by the agent's episode."""

    period: int = 5
    _: KW_ONLY
    offset: int = 0
    take_actions_between_decisions: bool = True
    sync_dones_with_decisions: bool = False  # hold an ending back, so that it travels with the next decision

    def __post_init__(self) -> None:
        if not 0 <= self.offset < self.period:
            raise SceneError(
                f"A DecisionRequester has period {self.period} and offset {self.offset}. "
                "The period must be 1 or more, and the offset from 0 to period - 1."
            )

    def is_due(self, step: int) -> bool:
        return step % self.period == self.offset
