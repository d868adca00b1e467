"""Self-attention over a set of entities, or over the agents of a group."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from drillyard.nets.layers import layer_norm, linear

HEADS = 4
FEW = 4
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


def _mix(projected: Tensor, barrier: Tensor, scale: float) -> Tensor:
    """softmax(scale q k + barrier) v in each head: [n, entities, 3 width] -> [n, entities, width]."""
    _, count, size = projected.shape
    query, key, value = projected.view(-1, count, 3 * HEADS, size // (3 * HEADS)).transpose(1, 2).split(HEADS, 1)
    scores = query @ key.transpose(2, 3) * scale + barrier.view(-1, 1, 1, count)
    return torch.matmul(scores.softmax(3), value).transpose(1, 2).reshape(-1, count, size // 3)


def _mix_few(projected: Tensor, barrier: Tensor, scale: float) -> Tensor:
    """The same by broadcasting, which is three times as fast as thousands of tiny matrix products."""
    query, key, value = projected.unflatten(2, (3, HEADS, -1)).unbind(2)
    scores = (query[:, :, None] * key[:, None]).sum(4) * scale + barrier[:, None, :, None]
    chances = scores.movedim(2, 0).softmax(0).movedim(0, 2)  # Torch is slow at a softmax over a short, inner axis.
    return torch.sum(chances[..., None] * value[:, None], 2).flatten(2)


class Attention(nn.Module):
    """One residual block of self-attention, then the mean over the entities present."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query_key_value = small_linear(width, 3 * width, width)
        self.out = small_linear(width, width, width)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        """[n, entities, width] and [n, entities] of 0 or 1 -> [n, width]."""
        x = layer_norm(x)
        # The exported form must keep to four axes, and there the number of entities makes little difference.
        mix = _mix_few if self.training and x.shape[1] <= FEW else _mix
        # ML-Agents scales the scores by the whole width, not by that of one head.
        mixed = mix(self.query_key_value(x), (present - 1) * 1e6, 1 / math.sqrt(x.shape[2]))
        share = present / (present.sum(1, keepdim=True) + 1e-7)
        return (layer_norm(self.out(mixed) + x) * share.unsqueeze(2)).sum(1)
