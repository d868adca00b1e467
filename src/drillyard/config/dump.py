"""Settings back to YAML, in the shape of ML-Agents' `configuration.yaml`."""

from collections.abc import Iterator
from typing import Any

from drillyard.config.behavior import BehaviorSettings, RewardSignals
from drillyard.config.document import write_document
from drillyard.config.fields import Section
from drillyard.config.parameters import SamplerSettings
from drillyard.config.run import AUTO, RunSettings

ADDITION = "Not in ML-Agents."  # A setting whose description ends so is left out unless it is used.


def dump_settings(settings: RunSettings) -> str:
    """YAML that loads as the same settings, and that ML-Agents reads too unless an addition of ours is used."""
    content, defaults = _plain(settings), settings.default_settings
    content["environment_parameters"] = content["environment_parameters"] or None
    if settings.env_settings.num_envs == AUTO:
        content["env_settings"]["num_envs"] = "auto"
    for name, behavior in settings.behaviors.items():
        content["behaviors"][name] = _plain(behavior, defaults)
        if behavior.trainer_type == "auto":
            _leave_to_auto(content["behaviors"][name], behavior)
    if defaults and any(each.trainer_type == "auto" for each in (defaults, *settings.behaviors.values())):
        _leave_to_auto(content["default_settings"], defaults)
    return write_document(content)


def _leave_to_auto(content: dict[str, Any], settings: BehaviorSettings) -> None:
    """Takes out what was not typed, since `auto` would take it for the user's choice."""
    for name in "hyperparameters", "network_settings":
        typed = getattr(settings, name).model_fields_set
        content[name] = {key: value for key, value in content[name].items() if key in typed}
    if "time_horizon" not in settings.model_fields_set:
        del content["time_horizon"]


def _plain(value: Any, inherited: Any = None) -> Any:
    """`inherited` is what `default_settings` has in the same place. Whatever is left out would load as that."""
    if isinstance(value, RewardSignals):
        own, others = value.active(), inherited.active() if inherited else {}
        return {name: _plain(own.get(name), others.get(name)) for name in own | others}
    if isinstance(value, Section):
        content = {key: _plain(getattr(value, key), getattr(inherited, key, None)) for key in _keys(value, inherited)}
        if content.get("trainer_type") == "poca":
            del content["hyperparameters"]["shared_critic"]  # ML-Agents refuses the key there.
        if isinstance(value, SamplerSettings):
            return {"sampler_type": value.sampler_type, "sampler_parameters": content}
        return content
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _keys(section: Section, inherited: Any) -> Iterator[str]:
    for key, field in type(section).model_fields.items():
        default = field.get_default(call_default_factory=True)
        unused = getattr(section, key) == default == getattr(inherited, key, default)
        if not (unused and str(field.description).endswith(ADDITION)):
            yield key
