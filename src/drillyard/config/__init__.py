"""Typed settings, read from ML-Agents' YAML and flags."""

from drillyard.config.behavior import (
    BehaviorSettings,
    CloningSettings,
    CuriositySettings,
    GailSettings,
    Hyperparameters,
    LearnedSignalSettings,
    NetworkSettings,
    OnPolicyHyperparameters,
    PluginSignalSettings,
    RewardSignals,
    RndSettings,
    SacHyperparameters,
    SelfPlaySettings,
    StoppingSettings,
)
from drillyard.config.dump import dump_settings
from drillyard.config.flags import add_flags, flag_overrides
from drillyard.config.load import load_settings
from drillyard.config.parameters import (
    CompletionCriteria,
    ConstantSampler,
    GaussianSampler,
    Lesson,
    ParameterSettings,
    Sampler,
    UniformSampler,
)
from drillyard.config.plugins import PluginSettings
from drillyard.config.run import CheckpointSettings, EngineSettings, EnvSettings, RunSettings

__all__ = [
    "BehaviorSettings",
    "CheckpointSettings",
    "CloningSettings",
    "CompletionCriteria",
    "ConstantSampler",
    "CuriositySettings",
    "EngineSettings",
    "EnvSettings",
    "GailSettings",
    "GaussianSampler",
    "Hyperparameters",
    "LearnedSignalSettings",
    "Lesson",
    "NetworkSettings",
    "OnPolicyHyperparameters",
    "ParameterSettings",
    "PluginSettings",
    "PluginSignalSettings",
    "RewardSignals",
    "RndSettings",
    "RunSettings",
    "SacHyperparameters",
    "Sampler",
    "SelfPlaySettings",
    "StoppingSettings",
    "UniformSampler",
    "add_flags",
    "dump_settings",
    "flag_overrides",
    "load_settings",
]
