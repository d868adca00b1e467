"""The critic, as one more output of a model."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from drillyard.config import NetworkSettings
from drillyard.nets.critics import ValueCritic
from drillyard.nets.normalizer import Normalizer
from drillyard.specs import BehaviorSpec


def under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in weights.items() if key.startswith(prefix)}


class ValueOutput(nn.Module):
    """The discounted sum of the game's rewards that PPO's critic or SAC's V expects, from a learner's `state_dict`.

    `strength` is the extrinsic signal's. A critic with memory must be one that shares the actor's.
    """

    def __init__(
        self, spec: BehaviorSpec, settings: NetworkSettings, weights: Mapping[str, Tensor], strength: float
    ) -> None:
        super().__init__()
        critic = under("critic.", weights) or under("value.", weights)
        self.normalizer = Normalizer(spec.observation_specs, settings.normalize)
        self.normalizer.load_state_dict(under("actor.normalizer.", weights))
        with torch.random.fork_rng([]):
            self.critic = ValueCritic(spec, settings, len(critic["head.bias"]))
        self.critic.load_state_dict(critic)
        scale = under("value_scale.", weights)  # With normalize_values, the critic works in standard units.
        self.unit = (float(scale["deviation"][0]) if scale else 1) / strength
        self.origin = (float(scale["mean"][0]) if scale else 0) / strength
        self.eval()

    def forward(self, obs: list[Tensor], memory: Tensor) -> Tensor:
        """[n, 1]. The extrinsic signal is always the first."""
        features = self.critic.body(self.normalizer(obs))
        if self.critic.memory:
            features = self.critic.memory.step(features, memory)[0]
        estimate: Tensor = self.critic.head(features)[:, :1] * self.unit + self.origin
        return estimate
