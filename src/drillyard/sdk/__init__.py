"""The engine side of ML-Agents for games written in Python. docs/sdk.md is its reference."""

from drillyard.envs.side_channels import (
    IncomingMessage,
    OutgoingMessage,
    RawBytesChannel,
    SideChannel,
    StatsAggregationMethod,
)
from drillyard.sdk.academy import Academy, Scene
from drillyard.sdk.actuators import ActionMask, Actuator, scale_action
from drillyard.sdk.agent import Agent
from drillyard.sdk.behavior import Behavior, BehaviorType, DecisionRequester
from drillyard.sdk.canvas import Canvas
from drillyard.sdk.channels import FloatProperties
from drillyard.sdk.environment import SceneEnvironment
from drillyard.sdk.group import AgentGroup
from drillyard.sdk.perception import GridSensor, RaySensor
from drillyard.sdk.population import Population
from drillyard.sdk.recorder import DemonstrationRecorder
from drillyard.sdk.sensors import BufferSensor, GoalSensor, ImageSensor, Sensor, StackingSensor, VectorSensor
from drillyard.sdk.shapes import Boxes, Circles, View
from drillyard.steps import Actions, Array

__all__ = [
    "Academy",
    "ActionMask",
    "Actions",
    "Actuator",
    "Agent",
    "AgentGroup",
    "Array",
    "Behavior",
    "BehaviorType",
    "Boxes",
    "BufferSensor",
    "Canvas",
    "Circles",
    "DecisionRequester",
    "DemonstrationRecorder",
    "FloatProperties",
    "GoalSensor",
    "GridSensor",
    "ImageSensor",
    "IncomingMessage",
    "OutgoingMessage",
    "Population",
    "RawBytesChannel",
    "RaySensor",
    "Scene",
    "SceneEnvironment",
    "Sensor",
    "SideChannel",
    "StackingSensor",
    "StatsAggregationMethod",
    "VectorSensor",
    "View",
    "scale_action",
]
