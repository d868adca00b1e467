"""Typed settings, read from ML-Agents' YAML and flags."""

from drillyard.config.behavior import (
    BehaviorSettings,
    CloningSettings,
    CuriositySettings,
    GailSettings,
    Hyperparameters,
    LearnedSignalSettings,
    MemorySettings,
    NetworkSettings,
    OnPolicyHyperparameters,
    PluginSignalSettings,
    RewardSignals,
    RewardSignalSettings,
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
    MultiRangeUniformSampler,
    ParameterSettings,
    Sampler,
    UniformSampler,
)
from drillyard.config.plugins import PluginSettings
from drillyard.config.run import CheckpointSettings, EngineSettings, EnvSettings, RunSettings, TorchSettings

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
    "MemorySettings",
    "MultiRangeUniformSampler",
    "NetworkSettings",
    "OnPolicyHyperparameters",
    "ParameterSettings",
    "PluginSettings",
    "PluginSignalSettings",
    "RewardSignalSettings",
    "RewardSignals",
    "RndSettings",
    "RunSettings",
    "SacHyperparameters",
    "Sampler",
    "SelfPlaySettings",
    "StoppingSettings",
    "TorchSettings",
    "UniformSampler",
    "add_flags",
    "dump_settings",
    "flag_overrides",
    "load_settings",
]
