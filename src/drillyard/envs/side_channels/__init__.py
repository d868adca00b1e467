"""Side channels, under the names that `mlagents_envs` gives them. `formats` has the built-in channels' messages."""

from drillyard.envs.side_channels.builtin import (
    EngineConfig,
    EngineConfigurationChannel,
    EnvironmentParametersChannel,
    EnvironmentStats,
    FloatPropertiesChannel,
    RawBytesChannel,
    StatsSideChannel,
)
from drillyard.envs.side_channels.channel import SideChannel, SideChannelManager
from drillyard.envs.side_channels.formats import StatsAggregationMethod
from drillyard.wire.side_channel import IncomingMessage, OutgoingMessage, SideChannelError

__all__ = [
    "EngineConfig",
    "EngineConfigurationChannel",
    "EnvironmentParametersChannel",
    "EnvironmentStats",
    "FloatPropertiesChannel",
    "IncomingMessage",
    "OutgoingMessage",
    "RawBytesChannel",
    "SideChannel",
    "SideChannelError",
    "SideChannelManager",
    "StatsAggregationMethod",
    "StatsSideChannel",
]
