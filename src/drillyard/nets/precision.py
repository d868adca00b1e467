"""Mixed precision. Only hidden layers are lowered, so heads, log-probabilities and losses stay in float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

_lowered = ContextVar("lowered", default=False)


@contextmanager
def bfloat16(on: bool) -> Iterator[None]:
    """It holds for the calling thread alone, so acting and exporting never see it."""
    token = _lowered.set(on)
    try:
        yield
    finally:
        _lowered.reset(token)


def hidden(layers: nn.Module, x: Tensor) -> Tensor:
    """Runs layers that may compute in bfloat16. The result is float32 either way."""
    if _lowered.get():
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):  # A CUDA graph forbids the cache.
            lowered: Tensor = layers(x)
        return lowered.float()
    result: Tensor = layers(x)
    return result
