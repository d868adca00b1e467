"""The trainer's end of Unity's built-in side channels. The last two are the same at either end."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, TypeAlias

from drillyard.envs.side_channels import formats
from drillyard.envs.side_channels.channel import SideChannel
from drillyard.envs.side_channels.formats import (
    EngineSetting,
    FloatProperty,
    Parameter,
    ParameterKind,
    Stat,
    StatsAggregationMethod,
)
from drillyard.wire.side_channel import IncomingMessage, OutgoingMessage, SideChannelError

EnvironmentStats: TypeAlias = dict[str, list[tuple[float, StatsAggregationMethod]]]


class EngineConfig(NamedTuple):
    width: int | None
    height: int | None
    quality_level: int | None
    time_scale: float | None
    target_frame_rate: int | None
    capture_frame_rate: int | None

    @classmethod
    def default_config(cls) -> Self:
        return cls(80, 80, 1, 20.0, -1, 60)


class EngineConfigurationChannel(SideChannel):
    """Sets the player's window size, quality and speed."""

    def __init__(self) -> None:
        super().__init__(formats.ENGINE_CONFIGURATION_ID)

    def set_configuration_parameters(
        self,
        width: int | None = None,
        height: int | None = None,
        quality_level: int | None = None,
        time_scale: float | None = None,
        target_frame_rate: int | None = None,
        capture_frame_rate: int | None = None,
    ) -> None:
        """Settings that are None stay as they are."""
        if width is not None and height is not None:
            self.queue_message_to_send(EngineSetting("screen_size", (width, height)).encode())
        elif width is not None or height is not None:
            raise SideChannelError("Set the window's width and height together, or neither.")
        for name, value in (
            ("quality_level", quality_level),
            ("time_scale", time_scale),
            ("target_frame_rate", target_frame_rate),
            ("capture_frame_rate", capture_frame_rate),
        ):
            if value is not None:
                self.queue_message_to_send(EngineSetting(name, (value,)).encode())

    def set_configuration(self, config: EngineConfig) -> None:
        self.set_configuration_parameters(*config)


class EnvironmentParametersChannel(SideChannel):
    """Sets what the game reads from `Academy.EnvironmentParameters`. The player draws a sampler anew at every read."""

    def __init__(self) -> None:
        super().__init__(formats.ENVIRONMENT_PARAMETERS_ID)

    def set_parameter(self, parameter: Parameter) -> None:
        self.queue_message_to_send(parameter.encode())

    def set_float_parameter(self, key: str, value: float) -> None:
        self.set_parameter(Parameter(key, ParameterKind.CONSTANT, (value,)))

    def set_uniform_sampler_parameters(self, key: str, min_value: float, max_value: float, seed: int) -> None:
        self.set_parameter(Parameter(key, ParameterKind.UNIFORM, (min_value, max_value), seed))

    def set_gaussian_sampler_parameters(self, key: str, mean: float, st_dev: float, seed: int) -> None:
        self.set_parameter(Parameter(key, ParameterKind.GAUSSIAN, (mean, st_dev), seed))

    def set_multirangeuniform_sampler_parameters(
        self, key: str, intervals: Iterable[Sequence[float]], seed: int
    ) -> None:
        pairs = list(intervals)
        if {len(pair) for pair in pairs} != {2}:
            raise SideChannelError(f"The sampler {key!r} expected intervals of the form (min, max), but got {pairs}.")
        bounds = tuple(bound for pair in pairs for bound in pair)
        self.set_parameter(Parameter(key, ParameterKind.MULTI_RANGE, bounds, seed))


class StatsSideChannel(SideChannel):
    """Collects what the game gives to `Academy.StatsRecorder`."""

    def __init__(self) -> None:
        super().__init__(formats.STATS_ID)
        self.stats: EnvironmentStats = defaultdict(list)

    def on_message_received(self, msg: IncomingMessage) -> None:
        key, value, aggregation = Stat.decode(msg)
        self.stats[key].append((value, aggregation))

    def get_and_reset_stats(self) -> EnvironmentStats:
        stats, self.stats = self.stats, defaultdict(list)
        return stats


class FloatPropertiesChannel(SideChannel):
    """A dictionary of floats that both ends can read and write."""

    def __init__(self, channel_id: uuid.UUID | None = None) -> None:
        super().__init__(channel_id or formats.FLOAT_PROPERTIES_ID)
        self._properties: dict[str, float] = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        key, value = FloatProperty.decode(msg)
        self._properties[key] = value

    def set_property(self, key: str, value: float) -> None:
        self.queue_message_to_send(FloatProperty(key, value).encode())
        self._properties[key] = value

    def get_property(self, key: str) -> float | None:
        return self._properties.get(key)

    def list_properties(self) -> list[str]:
        return list(self._properties)

    def get_property_dict_copy(self) -> dict[str, float]:
        return dict(self._properties)


class RawBytesChannel(SideChannel):
    """Carries any bytes, keeping the boundaries between messages."""

    def __init__(self, channel_id: uuid.UUID) -> None:
        super().__init__(channel_id)
        self._received: list[bytes] = []

    def on_message_received(self, msg: IncomingMessage) -> None:
        self._received.append(msg.get_raw_bytes())

    def send_raw_data(self, data: bytes | bytearray) -> None:
        message = OutgoingMessage()
        message.set_raw_bytes(data)
        self.queue_message_to_send(message)

    def get_and_clear_received_messages(self) -> list[bytes]:
        received, self._received = self._received, []
        return received
