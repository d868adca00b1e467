"""Targets for value functions. Reward signals are a trailing axis."""

import numpy as np

from drillyard.experience.chunk import Chunk
from drillyard.steps import Array


def discounted_sum(terms: Array, decay: Array) -> Array:
    """Solves total[i] = terms[i] + decay[i] * total[i + 1]. Decay is 0 where a segment ends, and last."""
    total, decay, reach = terms.astype(np.float64), decay.astype(np.float64), 1
    while decay[:-reach].any():  # Each pass doubles how far ahead an entry has summed.
        total[:-reach] += decay[:-reach] * total[reach:]
        decay[:-reach] *= decay[reach:]
        reach *= 2
    return total


def lambda_returns(chunk: Chunk, reward: Array, value: Array, discount: Array, lambd: float) -> Array:
    """G(t) = r(t) + discount(t) ((1 - lambd) V(t + 1) + lambd G(t + 1)), with G = V after a segment's last step.

    G - V is the generalised advantage estimate (Schulman et al. 2016). `reward` and `discount` are [steps, signals],
    as is the result; `value` is [rows, signals].
    """
    steps = chunk.steps
    decay = discount * lambd
    decay[chunk.segments.length.cumsum() - 1] = 0
    error = reward + discount * value[steps + 1] - value[steps]
    returns: Array = (value[steps] + discounted_sum(error, decay)).astype(np.float32)
    return returns
