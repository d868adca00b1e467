"""Writes the reference of all settings: `python -m drillyard.config.reference > docs/settings.md`."""

import inspect
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from drillyard.config import behavior, parameters, plugins, run
from drillyard.config.fields import Section
from drillyard.config.flags import SECTIONS, flag_for

INTRODUCTION = """# Settings

    drillyard check config.yaml

prints a configuration with all of these filled in. [Configuration](configuration.md) explains precedence and errors.

<!-- Generated from the settings classes: python -m drillyard.config.reference > docs/settings.md -->
"""
TITLES: dict[type[Section], str] = {
    run.RunSettings: "The file",
    behavior.BehaviorSettings: "A behavior",
    behavior.OnPolicyHyperparameters: "PPO and MA-POCA",
    behavior.SacHyperparameters: "SAC",
    behavior.NetworkSettings: "Networks",
    behavior.MemorySettings: "Memory",
    behavior.RewardSignals: "Reward signals",
    behavior.RewardSignalSettings: "Extrinsic reward",
    behavior.CuriositySettings: "Curiosity",
    behavior.RndSettings: "RND",
    behavior.GailSettings: "GAIL",
    behavior.CloningSettings: "Cloning",
    behavior.SelfPlaySettings: "Self-play",
    behavior.StoppingSettings: "Stopping early",
    plugins.PluginSettings: "Plug-ins",
    behavior.PluginSignalSettings: "Plug-in reward signals",
    parameters.ParameterSettings: "Environment parameters",
    parameters.Lesson: "Lessons",
    parameters.CompletionCriteria: "Ending a lesson",
    parameters.ConstantSampler: "Constants",
    parameters.UniformSampler: "Uniform samplers",
    parameters.GaussianSampler: "Gaussian samplers",
    parameters.MultiRangeUniformSampler: "Multi-range samplers",
    run.EnvSettings: "The game",
    run.EngineSettings: "The engine",
    run.CheckpointSettings: "The run",
    run.TorchSettings: "PyTorch",
}
_BOUNDS = {"gt": "> {}", "ge": "at least {}", "le": "at most {}", "multiple_of": "a multiple of {}"}


def reference() -> str:
    lines = [INTRODUCTION]
    for section, title in TITLES.items():
        flagged = section in SECTIONS.values()
        lines += [f"## {title}", "", inspect.getdoc(section) or "", ""]
        lines += ["| Key |" + " Flag |" * flagged + " Default | Values | Meaning |", "|" + "---|" * (4 + flagged)]
        for key, field in section.model_fields.items():
            flag = f" `{flag_for(key)}` |" * flagged
            lines.append(f"| `{key}` |{flag} {_default(field)} | {_values(field)} | {field.description} |")
        lines.append("")
    return "\n".join(lines)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, ()):
        return ""
    return f"`{str(field.default).lower().replace('(', '[').replace(',)', ')').replace(')', ']')}`"


def _values(field: FieldInfo) -> str:
    kind: Any = field.annotation
    if get_origin(kind) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(kind))
    bounds = [
        wording.format(f"{getattr(rule, name):.10g}")
        for rule in field.metadata
        for name, wording in _BOUNDS.items()
        if abs(getattr(rule, name, 1e9)) < 1e9  # The limits of 32-bit numbers would only be clutter.
    ]
    return ", ".join(["whole"] * (kind is int) + bounds)


if __name__ == "__main__":
    print(reference(), end="")
