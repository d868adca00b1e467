"""One sensor's observations, to and from the wire. Whatever the package sent, images come out channels first."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from drillyard.errors import WireError
from drillyard.specs import DimensionProperty, ObservationSpec, ObservationType
from drillyard.steps import Array
from drillyard.wire import limits, png
from drillyard.wire.schema import Observation, Proto, nested

FloatOrder: TypeAlias = Literal["auto", "hwc", "chw"]

_NONE, _PNG = 0, 1
_CACHE_BYTES = 8 << 20


def version_numbers(version: str) -> tuple[int, ...]:
    """Returns (3, 0, 0) for `3.0.0-exp.1`, and () for text that is no version."""
    match = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, match.groups())) if match else ()


@dataclass(frozen=True, slots=True)
class ImageLayout:
    """What an image does not say about itself. The defaults suit a `.demo` file from a current package."""

    channels_first: bool = False  # how to read a shape when neither its properties nor its PNG tell
    floats_hwc: bool = False  # floats come as height, width, channels even though the shape has channels first

    @classmethod
    def of_package(cls, package_version: str, float_order: FloatOrder = "auto") -> Self:
        version = version_numbers(package_version)
        scrambled = version < (4, 0, 1)  # Package 3.0 moved the channels in the shape, but not in the data.
        return cls(version >= (3,), scrambled if float_order == "auto" else float_order == "hwc")


class SensorDecoder:
    """Decodes the observations of one sensor, which its first observation describes."""

    def __init__(self, first: Proto, layout: ImageLayout) -> None:
        self.wire_shape = shape = tuple(first.shape)
        self._name = first.name
        if not 1 <= len(shape) <= 3 or min(shape) < (len(shape) == 3):
            raise self.error(f"its shape {shape[:8]} is not that of a vector, an entity list or an image")
        if math.prod(max(size, 1) for size in shape) > limits.OBSERVATION_VALUES:
            raise self.error(f"its shape {shape} is over the limit of {limits.OBSERVATION_VALUES:,} values")
        properties = tuple(first.properties) or (0,) * len(shape)
        if len(properties) != len(shape) or not all(0 <= flags < 8 for flags in properties):
            raise self.error(f"its dimension properties {properties[:8]} do not fit its shape {shape}")
        if first.type not in (0, 1):
            raise self.error(f"its observation type {first.type} is unknown")
        if first.compression not in (_NONE, _PNG) or (first.compression == _PNG and len(shape) != 3):
            raise self.error(f"compression type {first.compression} cannot be used with its shape {shape}")

        channels_last = len(shape) == 3 and self._has_channels_last(first, layout)
        if channels_last:
            shape, properties = (shape[2], *shape[:2]), (properties[2], *properties[:2])
        self._hwc = channels_last or (len(shape) == 3 and layout.floats_hwc)
        flags = tuple(map(DimensionProperty, properties))
        self.spec = ObservationSpec(shape, flags, ObservationType(first.type), first.name, first.compression == _PNG)
        self.row_bytes = math.prod(shape) * np.dtype(self.spec.dtype).itemsize
        if self.spec.compressed:
            decode = functools.partial(png.decode, shape=shape, mapping=self._checked_mapping(first.mapping))
            # Grid worlds and still cameras send the same picture again and again.
            self._image = functools.lru_cache(min(_CACHE_BYTES // self.row_bytes, 1024))(decode)
            self._uncached_image = decode

    def _has_channels_last(self, first: Proto, layout: ImageLayout) -> bool:
        properties, shape = tuple(first.properties), self.wire_shape
        if sorted(properties) == [1, 2, 2] and properties[1] == 2:  # The channels are the axis that is marked 1.
            return bool(properties[2] == 1)
        if first.compression == _PNG and first.png and shape[:2] != shape[1:]:
            try:
                return next(png.split(first.png)).size == shape[:2]
            except WireError as error:
                raise self.error(str(error)) from None
        return not layout.channels_first

    def _checked_mapping(self, mapping: Sequence[int]) -> tuple[int, ...]:
        channels = self.spec.shape[0]
        used = set(mapping) - {-1}
        if mapping and (len(mapping) > 4 * channels or len(used) != channels or used != set(range(channels))):
            raise self.error(f"its channel mapping {list(mapping[:24])} does not give its {channels} channels")
        return tuple(mapping)

    def decode(self, column: Sequence[bytes]) -> Array:
        """Returns [n, *shape] from each agent's PNG data, or from its packed floats, whose size has been checked."""
        shape = self.spec.shape
        if self.spec.compressed:
            return self._decode_images(column)
        values = np.frombuffer(bytearray().join(column), "<f4")
        if self._hwc:
            return np.ascontiguousarray(values.reshape(len(column), *shape[1:], shape[0]).transpose(0, 3, 1, 2))
        return values.reshape(len(column), *shape)

    def _decode_images(self, column: Sequence[bytes]) -> Array:
        images = np.empty((len(column), *self.spec.shape), np.uint8)
        try:
            for row, data in enumerate(column):
                # The cache keeps its keys too, so only files no larger than their image may enter it.
                images[row] = self._image(data) if len(data) <= self.row_bytes else self._uncached_image(data)
        except WireError as error:
            raise self.error(str(error)) from None
        return images

    def error(self, problem: str) -> WireError:
        return WireError(f"The sensor {self._name!r} cannot be read: {problem}.")


def encode_observations(values: Array, spec: ObservationSpec) -> list[bytes]:
    """Returns a serialised `Observation` for each row, as package 4.0.1 and later write it."""
    head = Observation(
        shape=spec.shape,
        compression=_PNG if spec.compressed else _NONE,
        mapping=png.channel_mapping(spec.shape[0]) if spec.compressed else (),
        properties=spec.dimension_property,
        type=spec.observation_type.value,
        name=spec.name,
    ).SerializeToString()
    if spec.compressed:
        return [head + nested(3, png.encode(image)) for image in values]
    return [head + nested(4, nested(1, row.tobytes())) for row in np.asarray(values, "<f4")]
