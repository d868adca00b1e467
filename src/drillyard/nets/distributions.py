"""What the actor's heads describe: a Gaussian over continuous actions and a choice in each branch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from drillyard.nets.layers import join

LOG_SQRT_TAU = 0.5 * math.log(math.tau)


class Gaussian(NamedTuple):
    mean: Tensor  # [n, size]
    log_std: Tensor  # [n, size], or [1, size] where it does not depend on the observation

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def log_density(self, x: Tensor) -> Tensor:
        """[n, size]: each dimension by itself."""
        return self.log_density_of_noise((x - self.mean) * (-self.log_std).exp())

    def log_density_of_noise(self, noise: Tensor) -> Tensor:
        return -0.5 * (noise * noise) - (self.log_std + LOG_SQRT_TAU)

    def entropies(self) -> Tensor:
        """For each dimension. ML-Agents takes their mean, not their sum."""
        return self.log_std + (0.5 + LOG_SQRT_TAU)


def log_tanh_slope(x: Tensor) -> Tensor:
    """ln(1 - tanh(x)^2), in a form that stays finite."""
    return 2 * (math.log(2) - x - functional.softplus(-2 * x))


def masked_branches(logits: Tensor, allowed: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """Splits [n, all choices] into branches in which what is forbidden has no chance."""
    allowed = allowed.float()
    masked = logits * allowed + (allowed - 1) * 1e8
    return [masked] if len(sizes) == 1 else list(masked.split(list(sizes), 1))


class Choices(NamedTuple):
    log_chance: Tensor  # [n, all choices], the branches side by side
    branch: Tensor  # [all choices, branches]: 1 where a choice belongs to a branch

    @staticmethod
    def of(branches: Sequence[Tensor], branch: Tensor) -> "Choices":
        return Choices(join([logits.log_softmax(1) for logits in branches]), branch)

    def log_probability(self, one_hot: Tensor) -> Tensor:
        """[n, branches]: each branch by itself."""
        return (self.log_chance * one_hot) @ self.branch

    def entropies(self) -> Tensor:
        """[n, branches]."""
        return (self.log_chance.exp() * self.log_chance) @ -self.branch
