"""Settings back to YAML, in the shape of ML-Agents' `configuration.yaml`."""

from typing import Any

from drillyard.config.behavior import BehaviorSettings, RewardSignals
from drillyard.config.document import write_document
from drillyard.config.fields import Section
from drillyard.config.parameters import SamplerSettings
from drillyard.config.run import AUTO, RunSettings

ADDITIONS = {
    "opponents",
    "normalize_values",
    "target_kl",
    "buffer_growth",
    "float_image_order",
    "checkpoint_minutes",
    "max_minutes",
    "early_stopping",
    "encoders",
    "learner",
    "stats_writers",
    "value_output",
    "attach",
    "decoding",
    "ray",
    "collectors",
    "precision",
}  # Left out unless used: ML-Agents lacks them.


def dump_settings(settings: RunSettings) -> str:
    """YAML that loads as the same settings, and that ML-Agents reads too unless an addition of ours is used."""
    content = _plain(settings)
    content["environment_parameters"] = content["environment_parameters"] or None
    if settings.env_settings.num_envs == AUTO:
        content["env_settings"]["num_envs"] = "auto"
    if defaults := content["default_settings"]:
        for behavior in content["behaviors"].values():  # A signal that was switched off must not be inherited again.
            for signal in defaults["reward_signals"]:
                behavior["reward_signals"].setdefault(signal, None)
    return write_document(content)


def _plain(value: Any) -> Any:
    if isinstance(value, RewardSignals):
        return _plain(value.active())
    if isinstance(value, Section):
        additions = {key: field for key, field in type(value).model_fields.items() if key in ADDITIONS}
        unused = {
            key
            for key, field in additions.items()
            if getattr(value, key) == field.get_default(call_default_factory=True)
        }
        content = {key: _plain(item) for key, item in value if key not in unused}
        if content.get("trainer_type") == "poca":
            del content["hyperparameters"]["shared_critic"]  # ML-Agents refuses the key there.
        if isinstance(value, BehaviorSettings) and value.trainer_type == "auto":  # The rest is still to be chosen.
            for name in "hyperparameters", "network_settings":
                content[name] = {
                    key: content[name][key] for key in content[name] if key in getattr(value, name).model_fields_set
                }
            if "time_horizon" not in value.model_fields_set:
                del content["time_horizon"]
        if isinstance(value, SamplerSettings):
            return {"sampler_type": value.sampler_type, "sampler_parameters": content}
        return content
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value
