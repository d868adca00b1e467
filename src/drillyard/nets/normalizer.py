"""Running standardisation of vector observations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.experience.tape import Columns, sensor_columns, sensors
from drillyard.specs import ObservationSpec
from drillyard.steps import Array


class RunningScale(nn.Module):
    """clamp((x - mean) / deviation, -5, 5), over everything that `update` has seen."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        # ML-Agents starts from one imagined row. Each entry counts for itself, since a changed game can add some.
        self.register_buffer("count", torch.ones(size, dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).div_(self.variance.sqrt()).clamp_(-5, 5)  # In place, since x can be a whole chunk.

    def update(self, x: Array) -> None:
        """Merges the moments of new rows into the old ones (Chan et al. 1979)."""
        if not len(x):
            return
        count = (before := self.count.cpu().numpy()) + len(x)
        offset = x - self.mean.cpu().numpy()
        shift = offset.sum(0, dtype=np.float64) / count
        squares = np.einsum("ij,ij->j", offset, offset, dtype=np.float64) - count * shift**2
        variance = (before * self.variance.cpu().numpy().astype(np.float64) + squares) / count
        self.mean += torch.from_numpy(shift).to(self.mean)
        self.variance.copy_(torch.from_numpy(variance))
        self.count += len(x)


class Normalizer(nn.Module):
    """Standardises the vectors among a behavior's observations, if it is on. Images and entity lists pass through."""

    def __init__(self, specs: Sequence[ObservationSpec], on: bool) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            RunningScale(sensor.shape[0]) if on and len(sensor.shape) == 1 else nn.Identity() for sensor in specs
        )

    def forward(self, obs: Sequence[Tensor]) -> list[Tensor]:
        return [scale(sensor) for scale, sensor in zip(self.scales, obs, strict=True)]

    def apply_to(self, columns: Columns) -> Columns:
        """Returns the columns with their observations normalised."""
        obs = sensors(columns)
        for index, scale in enumerate(self.scales):
            if isinstance(scale, RunningScale):
                obs[index] = scale(torch.as_tensor(obs[index], device=scale.mean.device)).cpu().numpy()
        return columns | sensor_columns(obs)

    def update(self, obs: Sequence[Array], rows: Array | slice = np.s_[:]) -> None:
        for scale, sensor in zip(self.scales, obs, strict=True):
            if isinstance(scale, RunningScale):
                scale.update(sensor[rows])

    def follow(self, other: "Normalizer") -> None:
        for ours, theirs in zip(self.buffers(), other.buffers(), strict=True):
            ours.copy_(theirs)
