"""The game's end of the side channels. The message formats are shared with the trainer's end."""

import logging
import math
import uuid
from collections.abc import Callable, Iterator, KeysView
from itertools import islice

import numpy as np

from drillyard.envs.side_channels import (
    FloatPropertiesChannel,
    IncomingMessage,
    SideChannel,
    SideChannelManager,
    StatsAggregationMethod,
    formats,
)
from drillyard.errors import SceneError, WireError
from drillyard.sdk.samplers import draws
from drillyard.steps import Array
from drillyard.wire.side_channel import decode_frames, encode_frame

logger = logging.getLogger(__name__)


class EnvironmentParameters(SideChannel):
    """Values that the trainer sets from the configuration's `environment_parameters`."""

    def __init__(self) -> None:
        super().__init__(formats.ENVIRONMENT_PARAMETERS_ID)
        self._draws: dict[str, Iterator[float]] = {}
        self._constants: dict[str, float] = {}
        self._callbacks: dict[str, Callable[[float], object]] = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        try:
            parameter = formats.Parameter.decode(msg)
        except WireError as error:
            logger.warning("%s It is ignored.", error)
            return
        key = parameter.key
        self._draws[key] = draws(parameter)
        self._constants.pop(key, None)
        if parameter.kind == formats.ParameterKind.CONSTANT:
            self._constants[key] = parameter.values[0]
            if key in self._callbacks:
                self._callbacks[key](self._constants[key])

    def get(self, key: str, default: float) -> float:
        """Returns the parameter's value. A sampler draws a new one at every call."""
        return next(self._draws[key]) if key in self._draws else default

    def sample(self, key: str, default: float, count: int) -> Array:
        """Returns what `count` calls of `get` would."""
        if key in self._draws and key not in self._constants:
            return np.fromiter(islice(self._draws[key], count), float, count)
        return np.full(count, self.get(key, default), float)

    def keys(self) -> KeysView[str]:
        return self._draws.keys()

    def register_callback(self, key: str, callback: Callable[[float], object]) -> None:
        """Calls back with each constant that arrives. Unlike in Unity, one that has already arrived counts too."""
        self._callbacks[key] = callback
        if key in self._constants:
            callback(self._constants[key])


class EngineConfiguration(SideChannel):
    """What the trainer asked of the engine. A scene always runs as fast as it can, so these are only for reading."""

    def __init__(self) -> None:
        super().__init__(formats.ENGINE_CONFIGURATION_ID)
        self.settings: dict[str, float | tuple[float, ...]] = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        try:
            name, values = formats.EngineSetting.decode(msg)
        except WireError as error:
            logger.warning("%s It is ignored.", error)
        else:
            self.settings[name] = values if len(values) > 1 else values[0]


class StatsRecorder(SideChannel):
    """Sends numbers to the trainer's TensorBoard log."""

    def __init__(self) -> None:
        super().__init__(formats.STATS_ID)

    def add(self, key: str, value: float, aggregation: StatsAggregationMethod = StatsAggregationMethod.AVERAGE) -> None:
        if not math.isfinite(value):
            raise SceneError(f"The statistic {key!r} was given {value}. Statistics must be finite.")
        ascii_key = key.encode("ascii", "replace").decode()  # as Unity sends it
        self.queue_message_to_send(formats.Stat(ascii_key, float(value), aggregation).encode())


class TrainingAnalytics(SideChannel):
    """Accepts the telemetry that mlagents-learn sends to Unity, and passes it to no one."""

    def __init__(self) -> None:
        super().__init__(formats.TRAINING_ANALYTICS_ID)

    def on_message_received(self, msg: IncomingMessage) -> None:
        pass


class FloatProperties(FloatPropertiesChannel):
    """A dictionary of floats that both ends can write, with a callback for when either does."""

    def __init__(self, channel_id: uuid.UUID | None = None) -> None:
        super().__init__(channel_id)
        self._callbacks: dict[str, Callable[[float], object]] = {}

    def register_callback(self, key: str, callback: Callable[[float], object]) -> None:
        self._callbacks[key] = callback

    def on_message_received(self, msg: IncomingMessage) -> None:
        super().on_message_received(msg)
        self._notify(formats.FloatProperty.decode(IncomingMessage(msg.get_raw_bytes())).key)

    def set_property(self, key: str, value: float) -> None:
        super().set_property(key, value)
        self._notify(key)

    def _notify(self, key: str) -> None:
        if key in self._callbacks:
            self._callbacks[key](self._properties[key])


class SideChannels(SideChannelManager):
    """A game's channels. A message that comes before its channel is registered is kept until the next batch."""

    _early: tuple[tuple[uuid.UUID, bytes], ...] = ()

    def register(self, channel: SideChannel) -> None:
        super().register(channel)
        self._deliver(self._early)

    def unregister(self, channel: SideChannel) -> None:
        self.channels.pop(channel.channel_id, None)

    def process_side_channel_message(self, data: bytes) -> None:
        if data or self._early:
            super().process_side_channel_message(b"".join(encode_frame(*frame) for frame in self._early))
            self._deliver(tuple(decode_frames(data)))

    def _deliver(self, frames: tuple[tuple[uuid.UUID, bytes], ...]) -> None:
        known = [frame for frame in frames if frame[0] in self.channels]
        self._early = tuple(frame for frame in frames if frame[0] not in self.channels)
        for channel_id, payload in known:
            self.channels[channel_id].on_message_received(IncomingMessage(payload))
