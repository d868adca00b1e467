"""Random network distillation (Burda et al. 2019): a reward for observations that have rarely been seen."""

from torch import Tensor

from drillyard.config import RndSettings
from drillyard.experience.tape import sensors
from drillyard.graphs.program import Tensors
from drillyard.nets.body import Body
from drillyard.nets.gradients import Losses
from drillyard.rewards.signal import RewardSignal
from drillyard.specs import BehaviorSpec


class Rnd(RewardSignal):
    def __init__(self, spec: BehaviorSpec, settings: RndSettings) -> None:
        super().__init__(spec, settings)
        self.target = Body(spec.observation_specs, settings.network_settings).requires_grad_(False)
        self.predictor = Body(spec.observation_specs, settings.network_settings)

    def reward(self, batch: Tensors) -> Tensor:
        obs = self.normalizer(sensors(batch))
        error: Tensor = self.predictor(obs) - self.target(obs)
        return (error * error).sum(1)

    def loss(self, batch: Tensors) -> Losses:
        loss = self.reward(batch).mean()
        return [loss], {"Losses/RND Loss": loss}
