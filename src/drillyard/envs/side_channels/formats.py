"""The messages of Unity's built-in side channels. The trainer's end and the SDK's both encode and decode here."""

import uuid
from enum import Enum, IntEnum
from typing import NamedTuple, Self

from drillyard.errors import WireError
from drillyard.wire.side_channel import IncomingMessage, OutgoingMessage

ENGINE_CONFIGURATION_ID = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
ENVIRONMENT_PARAMETERS_ID = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS_ID = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
FLOAT_PROPERTIES_ID = uuid.UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7")
TRAINING_ANALYTICS_ID = uuid.UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356")  # We send none, and a player ignores it.


class EngineSetting(NamedTuple):
    """One setting of the engine: two values for `screen_size`, and one for the others."""

    name: str
    values: tuple[float, ...]

    def encode(self) -> OutgoingMessage:
        message = OutgoingMessage()
        message.write_int32(_ENGINE_SETTINGS.index(self.name))
        for value in self.values:
            if self.name == "time_scale":
                message.write_float32(value)
            else:
                message.write_int32(int(value))
        return message

    @classmethod
    def decode(cls, message: IncomingMessage) -> Self:
        kind = message.read_int32()
        if not 0 <= kind < len(_ENGINE_SETTINGS):
            raise WireError(f"The engine configuration has no setting of kind {kind}.")
        name = _ENGINE_SETTINGS[kind]
        read = message.read_float32 if name == "time_scale" else message.read_int32
        return cls(name, (read(), read()) if name == "screen_size" else (read(),))


_ENGINE_SETTINGS = ("screen_size", "quality_level", "time_scale", "target_frame_rate", "capture_frame_rate")


class ParameterKind(IntEnum):
    CONSTANT = -1  # values: the value
    UNIFORM = 0  # values: min, max
    GAUSSIAN = 1  # values: mean, standard deviation
    MULTI_RANGE = 2  # values: min, max, min, max, ...


class Parameter(NamedTuple):
    """An environment parameter: a constant, or a distribution that the player samples."""

    key: str
    kind: ParameterKind
    values: tuple[float, ...]
    seed: int = 0

    def encode(self) -> OutgoingMessage:
        message = OutgoingMessage()
        message.write_string(self.key)
        message.write_int32(self.kind != ParameterKind.CONSTANT)
        if self.kind != ParameterKind.CONSTANT:
            message.write_int32(self.seed)
            message.write_int32(self.kind)
        if self.kind == ParameterKind.MULTI_RANGE:
            message.write_int32(len(self.values))
        for value in self.values:
            message.write_float32(value)
        return message

    @classmethod
    def decode(cls, message: IncomingMessage) -> Self:
        key, sampled = message.read_string(), message.read_int32()
        if sampled == 0:
            return cls(key, ParameterKind.CONSTANT, (message.read_float32(),))
        seed, kind = message.read_int32(), message.read_int32()
        if sampled != 1 or not 0 <= kind <= ParameterKind.MULTI_RANGE:
            raise WireError(f"The environment parameter {key!r} is neither a constant nor a known sampler.")
        if kind != ParameterKind.MULTI_RANGE:
            return cls(key, ParameterKind(kind), (message.read_float32(), message.read_float32()), seed)
        bounds = tuple(message.read_float32_list())
        if not bounds or len(bounds) % 2:
            raise WireError(f"The environment parameter {key!r} has {len(bounds)} bounds, which make no intervals.")
        return cls(key, ParameterKind.MULTI_RANGE, bounds, seed)


class StatsAggregationMethod(Enum):
    AVERAGE = 0
    MOST_RECENT = 1
    SUM = 2
    HISTOGRAM = 3


class FloatProperty(NamedTuple):
    key: str
    value: float

    def encode(self) -> OutgoingMessage:
        message = OutgoingMessage()
        message.write_string(self.key)
        message.write_float32(self.value)
        return message

    @classmethod
    def decode(cls, message: IncomingMessage) -> Self:
        return cls(message.read_string(), message.read_float32())


class Stat(NamedTuple):
    key: str
    value: float
    aggregation: StatsAggregationMethod = StatsAggregationMethod.AVERAGE

    def encode(self) -> OutgoingMessage:
        message = FloatProperty(self.key, self.value).encode()
        message.write_int32(self.aggregation.value)
        return message

    @classmethod
    def decode(cls, message: IncomingMessage) -> Self:
        (key, value), code = FloatProperty.decode(message), message.read_int32()
        if not 0 <= code < len(StatsAggregationMethod):
            raise WireError(f"The statistic {key!r} has the unknown aggregation method {code}.")
        return cls(key, value, StatsAggregationMethod(code))
