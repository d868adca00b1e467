"""Curiosity (Pathak et al. 2017): a reward for outcomes that a model of the agent's own effects did not predict."""

import torch
from torch import Tensor, nn

from drillyard.config import CuriositySettings
from drillyard.experience.tape import sensors
from drillyard.graphs.program import Tensors
from drillyard.nets.body import Body
from drillyard.nets.gradients import Losses
from drillyard.nets.layers import join, swish_layers, xavier
from drillyard.rewards.signal import RewardSignal
from drillyard.specs import BehaviorSpec

MODEL_WIDTH = 256


class Curiosity(RewardSignal):
    reads = ("continuous", "one_hot")
    looks_ahead = True
    trained: Tensor

    def __init__(self, spec: BehaviorSpec, settings: CuriositySettings) -> None:
        super().__init__(spec, settings)
        self.actions = spec.action_spec
        self.ceiling = 1 / abs(settings.strength or 1)
        self.body = Body(spec.observation_specs, settings.network_settings)
        size, action_size = self.body.size, self.actions.continuous_size + self.actions.mask_size
        self.forward_model = nn.Sequential(*swish_layers(size + action_size, MODEL_WIDTH, 1), xavier(MODEL_WIDTH, size))
        self.inverse_model = nn.Sequential(*swish_layers(2 * size, MODEL_WIDTH, 1), xavier(MODEL_WIDTH, action_size))
        self.register_buffer("trained", torch.tensor(0.0))

    def _surprise(self, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        before, after = (self.body(self.normalizer(sensors(batch, prefix))) for prefix in ("obs_", "next_obs_"))
        action = [batch[name] for name in self.reads if batch[name].shape[1]]
        error = self.forward_model(join([before, *action])) - after
        return 0.5 * (error * error).sum(1), before, after

    def reward(self, batch: Tensors) -> Tensor:
        return self._surprise(batch)[0].clamp(max=self.ceiling) * self.trained

    def loss(self, batch: Tensors) -> Losses:
        surprise, before, after = self._surprise(batch)
        sizes = [self.actions.continuous_size] * bool(self.actions.continuous_size) + [*self.actions.discrete_branches]
        guesses = list(self.inverse_model(join([before, after])).split(sizes, 1))
        errors = []
        if self.actions.continuous_size:
            miss = guesses.pop(0) - batch["continuous"]
            errors.append(miss * miss)
        if guesses:
            errors.append(-join([logits.log_softmax(1) for logits in guesses]) * batch["one_hot"])
        forward, inverse = surprise.mean(), join(errors).sum(1).mean()
        statistics = {"Losses/Curiosity Forward Loss": forward, "Losses/Curiosity Inverse Loss": inverse}
        return [10 * (0.2 * forward + 0.8 * inverse)], statistics

    def updated(self, statistics: dict[str, float]) -> None:
        self.trained.fill_(1)
