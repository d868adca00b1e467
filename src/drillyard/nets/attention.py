"""Self-attention over a set of entities, or over the agents of a group."""

import math

from torch import Tensor, nn
from torch.nn import functional

from drillyard.nets.layers import layer_norm, linear

HEADS = 4
ENTITY_WIDTH = 128


def small_linear(inputs: int, outputs: int, width: int) -> nn.Linear:
    """A layer of an attention network of the given width, with T-Fixup's small weights (Huang et al. 2020)."""
    return linear(inputs, outputs, deviation=math.sqrt(0.125 / width))


class EntityEmbedding(nn.Module):
    """Embeds each entity of one sensor, with the agent's own encoding in front of it."""

    def __init__(self, own_size: int, entity_size: int) -> None:
        super().__init__()
        self.own_size = own_size
        self.dense = small_linear(own_size + entity_size, ENTITY_WIDTH, ENTITY_WIDTH)

    def forward(self, own: Tensor | None, entities: Tensor) -> Tensor:
        if own is None:
            return functional.silu(self.dense(entities))
        # The agent's share of the product is the same for all its entities, so it is worked out once.
        shared = functional.linear(own, self.dense.weight[:, : self.own_size], self.dense.bias)
        return functional.silu(shared.unsqueeze(1) + functional.linear(entities, self.dense.weight[:, self.own_size :]))


class Attention(nn.Module):
    """One residual block of self-attention, then the mean over the entities present."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_key_value = small_linear(width, 3 * width, width)
        self.out = small_linear(width, width, width)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        """[n, entities, width] and [n, entities] of 0 or 1 -> [n, width]."""
        _, count, width = x.shape
        x = layer_norm(x)
        heads = self.query_key_value(x).view(-1, count, 3 * HEADS, width // HEADS).transpose(1, 2)
        query, key, value = heads.split(HEADS, 1)
        # ML-Agents scales by the whole width, not by that of one head.
        scores = query @ key.transpose(2, 3) / math.sqrt(width) + ((present - 1) * 1e6).view(-1, 1, 1, count)
        mixed = (scores.softmax(3) @ value).transpose(1, 2).reshape(-1, count, width)
        share = present / (present.sum(1, keepdim=True) + 1e-7)
        return (layer_norm(self.out(mixed) + x) * share.unsqueeze(2)).sum(1)
