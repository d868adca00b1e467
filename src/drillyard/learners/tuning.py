"""Controls that spare PPO and MA-POCA from being tuned to each game. ML-Agents has none of them."""

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.steps import Array

KL = "Policy/KL Divergence"


def divergence(log_ratio: Tensor) -> Tensor:
    """r - 1 - ln r, whose mean over the old policy's actions is KL(old, new)."""
    log_ratio = log_ratio.detach().clamp(max=5)  # One freak action must not stand for the whole batch.
    return log_ratio.exp() - 1 - log_ratio


def standing_out(reward: Array, discount: Array) -> Array:
    """[steps] bool: those that earned something else than most do, or that truly ended an episode."""
    unusual: Array = ((reward != np.median(reward, 0)) | (discount == 0)).any(1)
    return unusual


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
        if not self.factor and standing_out(reward, discount).any():
            self.factor.fill_(1)

    def update(self, found: float, share: float) -> None:
        """`share` is what the schedule has left of the learning rate. The target falls with it."""
        change = np.clip(np.sqrt(share * self.target / max(found, 1e-12)), 0.5, 1.5)
        if self.factor:
            self.factor.mul_(float(change)).clamp_(self.LOWEST, self.HIGHEST)


class Growth(nn.Module):
    """The size of the buffer: a share of the steps so far, and larger while rewards are too rare for a small one."""

    rare: Tensor
    was_frequent: Tensor
    MOST, WHILE_RARE = 32, 8  # times the first size
    FREQUENT = 2  # steps that stand out, in a buffer of the first size

    def __init__(self, first: int, share: float) -> None:
        super().__init__()
        self.first, self.share = first, share
        self.register_buffer("rare", torch.tensor(False))
        self.register_buffer("was_frequent", torch.tensor(False))

    def observe(self, reward: Array, discount: Array) -> None:
        """Takes a chunk's [steps, signals]. A game that has once been generous is not taken for a sparse one again."""
        self.was_frequent |= bool(standing_out(reward, discount).mean() * self.first >= self.FREQUENT)
        self.rare.copy_(~self.was_frequent)

    def rows(self, step: int) -> int:
        least = self.first * (self.WHILE_RARE if self.rare else 1)
        return min(max(least, int(self.share * step)), self.MOST * self.first)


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
