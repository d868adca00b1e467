"""What the learned reward signals have in common."""

from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from drillyard.config import LearnedSignalSettings
from drillyard.experience.tape import Columns, gather, sensors
from drillyard.experience.transitions import next_observations, pick
from drillyard.graphs.program import Tensors
from drillyard.nets.gradients import Losses
from drillyard.nets.normalizer import Normalizer
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array


class RewardSignal(nn.Module):
    """A network that gives each step a reward, and learns by descending `loss` on the learner's minibatches."""

    reads: ClassVar[tuple[str, ...]] = ()  # columns besides the observations
    looks_ahead: ClassVar[bool] = False  # whether batches have `next_obs_0`, ...
    outlives_episode: ClassVar[bool] = True  # whether its return runs on past a true ending

    def __init__(self, spec: BehaviorSpec, settings: LearnedSignalSettings) -> None:
        super().__init__()
        self.normalizer = Normalizer(spec.observation_specs, settings.network_settings.normalize)

    def observe(self, columns: Columns, rows: Array) -> None:
        """Sees each step once, when it is handed over."""
        self.normalizer.update(sensors(columns), rows)

    def inputs(self, columns: Columns, rows: Array) -> Columns:
        return gather(pick(columns, *self.reads), rows) | (next_observations(columns, rows) if self.looks_ahead else {})

    def training_inputs(self, columns: Columns, rows: Array, rng: np.random.Generator) -> Columns:
        return self.inputs(columns, rows)

    def reward(self, batch: Tensors) -> Tensor:
        """[n], before `strength`."""
        raise NotImplementedError

    def loss(self, batch: Tensors) -> Losses:
        raise NotImplementedError

    def updated(self, statistics: dict[str, float]) -> None:
        """Follows each gradient step."""
