"""Where each behavior learns. Acting is always on the CPU, where one decision costs less than a trip to a GPU."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from drillyard.config import BehaviorSettings
from drillyard.errors import ConfigError, RunError
from drillyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

GPU_WORK = 10_000_000  # Multiply-adds in a minibatch's forward pass. Below this, a CPU takes well under 1 ms.


def named_devices(names: str | None) -> tuple[torch.device, ...]:
    """Reads `--torch-device`, and tries each device in it."""
    return tuple(_tried(name.strip()) for name in names.split(",")) if names else ()


def _tried(name: str) -> torch.device:
    try:
        device = torch.device(name)
        if device.type not in ("cpu", "cuda"):
            raise ConfigError(
                f"The torch device {name!r} is not supported: drillyard learns on cpu and cuda. Use --torch-device cpu."
            )
        return torch.ones(1, device=device).add(1).device if device.type == "cuda" else device
    except (RuntimeError, AssertionError) as error:  # A build of torch without CUDA raises the second.
        raise ConfigError(
            f"The torch device {name!r} cannot be used: {str(error).splitlines()[0][:200]}\n"
            f"Torch {torch.__version__} finds {torch.cuda.device_count()} CUDA devices here. "
            "Use --torch-device cpu, or install a build of torch for your GPU."
        ) from error


def suitable_device(name: str, spec: BehaviorSpec, settings: BehaviorSettings) -> torch.device:
    """Goes by sizes and not by timing, so that a run repeats."""
    network, shapes = settings.network_settings, [sensor.shape for sensor in spec.observation_specs]
    row = network.hidden_units * (sum(map(math.prod, shapes)) + network.hidden_units * max(network.num_layers - 1, 0))
    if any(len(shape) > 1 for shape in shapes) or settings.trainer_type == "poca":
        need = "it has convolutions or attention"
    else:
        need = "its minibatches are large" if row * settings.hyperparameters.batch_size >= GPU_WORK else ""
    device, reason = torch.device("cpu"), "its minibatches are too small to gain by a GPU"
    if need and not torch.cuda.is_available():
        reason = f"torch finds no CUDA GPU; one may help, as {need}"
    elif need:
        try:
            device, reason = _tried("cuda"), need
        except ConfigError as error:
            reason = f"the GPU failed. {str(error).splitlines()[0].rstrip('.')}"
    logger.info("%s learns on %s, since %s.", name, device, reason)
    return device


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise RunError(
            "The GPU has run out of memory. The checkpoint is safe. Lower batch_size, close other programs that use "
            "the GPU, or use --torch-device cpu, and go on with --resume."
        ) from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):  # Torch has no class for it.
            raise
        raise RunError(
            "This machine has run out of memory. What was saved before is intact. Lower buffer_size, batch_size or "
            "hidden_units, or close other programs."
        ) from error
