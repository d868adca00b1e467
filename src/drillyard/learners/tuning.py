"""Two controls that spare PPO and MA-POCA from being tuned to each game. ML-Agents has neither."""

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.steps import Array

KL = "Policy/KL Divergence"


def divergence(log_ratio: Tensor) -> Tensor:
    """r - 1 - ln r, whose mean over the old policy's actions is KL(old, new)."""
    log_ratio = log_ratio.detach().clamp(max=5)  # One freak action must not stand for the whole batch.
    return log_ratio.exp() - 1 - log_ratio


class Pace(nn.Module):
    """A factor on the learning rate that steers each update's divergence toward a target.

    It is 0 until the game has told one step from another. Until then the advantages are only the critic's noise, and
    following that would narrow the policy before it has found the first reward.
    """

    factor: Tensor
    LOWEST, HIGHEST = 0.05, 3.0

    def __init__(self, target: float) -> None:
        super().__init__()
        self.target = target
        self.register_buffer("factor", torch.tensor(0.0))

    def observe(self, reward: Array, discount: Array) -> None:
        """Takes a chunk's [steps, signals]."""
        if not self.factor and (np.ptp(reward, 0).any() or not discount.all()):
            self.factor.fill_(1)

    def update(self, found: float, share: float) -> None:
        """`share` is what the schedule has left of the learning rate. The target falls with it."""
        change = np.clip(np.sqrt(share * self.target / max(found, 1e-12)), 0.5, 1.5)
        if self.factor:
            self.factor.mul_(float(change)).clamp_(self.LOWEST, self.HIGHEST)


class ValueScale(nn.Module):
    """PopArt (van Hasselt et al. 2016): the critic works in units of the returns' recent mean and deviation.

    When those change, its head is changed to match, so that its estimates stay as they were.
    """

    mean: Tensor
    deviation: Tensor
    updates: Tensor
    MEMORY = 10  # updates

    def __init__(self, head: nn.Linear) -> None:
        super().__init__()
        self.head = (head,)  # In a tuple, so that it stays out of this module's state.
        self.register_buffer("mean", torch.zeros(head.out_features))
        self.register_buffer("deviation", torch.zeros(head.out_features))  # So an untrained critic estimates 0.
        self.register_buffer("updates", torch.tensor(0))

    def to_returns(self, units: Array) -> Array:
        returns: Array = units * self.deviation.numpy() + self.mean.numpy()
        return returns

    def to_units(self, returns: Array) -> Array:
        units: Array = (returns - self.mean.numpy()) / self.deviation.numpy()
        return units

    @torch.no_grad()
    def update(self, returns: Array) -> None:
        """Takes [steps, signals]."""
        share = 1 / min(int(self.updates.add_(1)), self.MEMORY)
        variance, average = torch.var_mean(torch.from_numpy(returns), 0, correction=0)
        shift = average - self.mean
        variance = (1 - share) * (self.deviation**2 + share * shift**2) + share * variance
        deviation, (head,) = variance.sqrt().clamp(min=1e-4), self.head
        ratio = (self.deviation / deviation).to(head.weight)
        head.weight *= ratio[:, None]
        head.bias.mul_(ratio).sub_((share * shift / deviation).to(head.bias))
        self.mean += share * shift
        self.deviation.copy_(deviation)
