"""The five image encoders."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from drillyard.errors import ConfigError
from drillyard.nets.layers import convolves, linear, measured
from drillyard.nets.precision import hidden
from drillyard.specs import ObservationSpec
from drillyard.steps import as_floats

SMALLEST_SIDE = {"simple": 20, "nature_cnn": 36, "resnet": 15, "match3": 5, "fully_connected": 1}
CONVOLUTIONS = {  # channels, kernel, stride
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(functional.silu(self.first(functional.silu(x))))
        return x + change


def _resnet(channels: int) -> list[nn.Module]:
    """IMPALA's network (Espeholt et al. 2018)."""
    layers: list[nn.Module] = []
    for width in 16, 32, 32:
        layers += [nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(3, 2), Residual(width), Residual(width)]
        channels = width
    return [*layers, nn.Flatten(), nn.SiLU()]


def _plain(channels: int, kind: str) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for width, kernel, stride in CONVOLUTIONS[kind]:
        layers += [nn.Conv2d(channels, width, kernel, stride), nn.LeakyReLU()]
        channels = width
    return [*layers[:-1], nn.Flatten(), *layers[-1:]]  # Before the activation, whose gradient then has one layout.


def _channels_last(image: Tensor) -> Tensor:
    """The same as floats, laid out as torch convolves and pools them fastest. This cannot be traced."""
    if image.dtype != torch.uint8:
        return image.contiguous(memory_format=torch.channels_last)
    pixels = np.stack(list(image.numpy().swapaxes(0, 1)), -1)  # NumPy is several times faster with bytes than torch.
    return torch.from_numpy(as_floats(pixels)).permute(0, 3, 1, 2)


class ImageEncoder(nn.Module):
    """[n, channels, height, width] as bytes or floats -> [n, size]."""

    def __init__(self, sensor: ObservationSpec, kind: str, size: int) -> None:
        super().__init__()
        channels, height, width = sensor.shape
        if min(height, width) < SMALLEST_SIDE[kind]:
            fitting = [name for name, side in SMALLEST_SIDE.items() if side <= min(height, width)]
            raise ConfigError(
                f"The sensor {sensor.name!r} is {height} x {width}, and vis_encode_type {kind} needs at least "
                f"{SMALLEST_SIDE[kind]} x {SMALLEST_SIDE[kind]}. Enlarge it, or use {' or '.join(fitting)}."
            )
        self.convolutions = nn.Sequential(*_resnet(channels) if kind == "resnet" else _plain(channels, kind))
        self.convolves = convolves(self)
        self.dense = linear(measured(self.convolutions, torch.zeros(1, *sensor.shape)).numel(), size, gain=1.41)
        self.activation = nn.ReLU() if kind == "resnet" else nn.LeakyReLU()

    def forward(self, image: Tensor) -> Tensor:
        if self.training and image.is_cpu and self.convolves:
            image = _channels_last(image)
        elif image.dtype == torch.uint8:
            image = image / 255
        encoding: Tensor = self.activation(hidden(self.dense, hidden(self.convolutions, image)))
        return encoding
