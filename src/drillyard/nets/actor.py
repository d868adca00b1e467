"""The network that chooses actions, and that Unity receives."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from drillyard.config import NetworkSettings
from drillyard.experience.tape import sensors
from drillyard.nets.body import Body
from drillyard.nets.distributions import Choices, Gaussian, masked_branches
from drillyard.nets.layers import linear
from drillyard.nets.memory import Memory
from drillyard.nets.normalizer import Normalizer
from drillyard.specs import BehaviorSpec

ACTION_RANGE = 3  # PPO and MA-POCA send clamp(a, -3, 3) / 3.


class Actor(nn.Module):
    """With `squashed`, as for SAC, the deviation depends on the observation and actions pass through tanh.

    The critics take their observations through this actor's normaliser too.
    """

    branch: Tensor

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, *, squashed: bool = False) -> None:
        super().__init__()
        self.spec, self.squashed = spec, squashed
        self.normalizer = Normalizer(spec.observation_specs, settings.normalize)
        self.body = Body(spec.observation_specs, settings)
        self.memory = Memory(self.body.size, settings.memory.memory_size) if settings.memory else None
        self.size = self.memory.units if self.memory else self.body.size

        continuous, sizes = spec.action_spec.continuous_size, spec.action_spec.discrete_branches
        self.mean = linear(self.size, continuous, gain=0.2) if continuous else None
        self.log_std: nn.Linear | nn.Parameter | None = None
        if continuous:
            self.log_std = linear(self.size, continuous, 0.2) if squashed else nn.Parameter(torch.zeros(1, continuous))
        self.logits = linear(self.size, sum(sizes), gain=0.1) if sizes else None
        branch = torch.eye(len(sizes)).repeat_interleave(torch.tensor(sizes, dtype=torch.int64), 0)
        self.register_buffer("branch", branch, persistent=False)

    @property
    def memory_size(self) -> int:
        return self.memory.size if self.memory else 0

    def step(self, obs: Sequence[Tensor], memory: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features for one decision of each agent, from raw observations, and the next memory."""
        features = self.body(self.normalizer(obs))
        return self.memory.step(features, memory) if self.memory else (features, memory)

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Returns the features for a minibatch whose observations are already normalised."""
        features: Tensor = self.body(sensors(batch))
        return self.memory(features, batch["memory"], batch.get("inside")) if self.memory else features

    def gaussian(self, features: Tensor) -> Gaussian | None:
        if self.mean is None or self.log_std is None:
            return None
        log_std = self.log_std if isinstance(self.log_std, Tensor) else self.log_std(features).clamp(-20, 2)
        return Gaussian(self.mean(features), log_std)

    def choices(self, features: Tensor, allowed: Tensor | None) -> Choices | None:
        if self.logits is None or allowed is None:
            return None
        sizes = self.spec.action_spec.discrete_branches
        return Choices.of(masked_branches(self.logits(features), allowed, sizes), self.branch)

    def to_game(self, sample: Tensor) -> Tensor:
        """Maps a sample of the Gaussian to the action that the game receives."""
        return sample.tanh() if self.squashed else sample.clamp(-ACTION_RANGE, ACTION_RANGE) / ACTION_RANGE
