"""Reads behaviors: inheritance from `default_settings`, and defaults that follow other settings."""

from collections.abc import Mapping
from typing import Any

from drillyard.config.behavior import (
    BehaviorSettings,
    LearnedSignalSettings,
    NetworkSettings,
    OnPolicyHyperparameters,
    SacHyperparameters,
)
from drillyard.config.document import merge
from drillyard.config.fields import Section
from drillyard.config.obstacles import obstacles
from drillyard.config.report import Place, Report
from drillyard.config.sections import S, as_mapping, build


def hyperparameters_of(trainer_type: Any) -> type[OnPolicyHyperparameters | SacHyperparameters]:
    return SacHyperparameters if trainer_type == "sac" else OnPolicyHyperparameters


def inherit(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A behavior's entry over `default_settings`."""
    base = dict(defaults)
    if base.get("reward_signals") is None:  # As in ML-Agents, having defaults at all means inheriting this signal.
        base["reward_signals"] = {"extrinsic": {}}
    if "trainer_type" in own and isinstance(inherited := base.get("hyperparameters"), Mapping):
        known = hyperparameters_of(own["trainer_type"]).model_fields
        base["hyperparameters"] = {key: value for key, value in inherited.items() if key in known}
    return merge(base, own)


def read_behavior(content: Any, place: Place, report: Report, deterministic: bool) -> BehaviorSettings:
    content = {**as_mapping(content, place, report)}
    if "framework" in content:
        report.warn((*place, "framework"), "is ignored: training always uses PyTorch.")
        del content["framework"]
    if content.get("reward_signals") is None:
        content.pop("reward_signals", None)
    trainer_type = content.get("trainer_type", "ppo")
    known = trainer_type in ("ppo", "sac", "poca", "auto")  # Otherwise there is no telling which keys are right.
    typed = content.get("hyperparameters") if known else None
    hyperparameters = build(hyperparameters_of(trainer_type), typed, (*place, "hyperparameters"), report)
    settings = build(BehaviorSettings, content, place, report, hyperparameters=hyperparameters)
    assert settings is not None  # It has no required key.
    if settings.even_checkpoints and settings.keep_checkpoints < 1:
        report.error((*place, "even_checkpoints"), "needs keep_checkpoints to be at least 1.")
    if trainer_type == "poca" and getattr(hyperparameters, "shared_critic", False):
        report.warn((*place, "hyperparameters", "shared_critic"), "is ignored: poca's critic is its own network.")
        settings = _replace(settings, hyperparameters=_replace(settings.hyperparameters, shared_critic=False))
    if deterministic:
        settings = _replace(settings, network_settings=_replace(settings.network_settings, deterministic=True))
    return _derive(settings)


def check_behavior(settings: BehaviorSettings, place: Place, report: Report, inference: bool) -> None:
    for key, other, message, fatal in obstacles(settings, inference):
        if report.is_sound((*place, "trainer_type"), (*place, *key), (*place, *(other or key))):
            if fatal:
                report.error((*place, *key), message, also=(*place, *other))
            else:
                report.warn((*place, *key), message)
    if settings.network_settings.deterministic and not inference:
        message = "stops the agent exploring, so it will learn little. It is meant for --inference."
        report.warn((*place, "network_settings", "deterministic"), message)


def _replace(section: S, **values: Any) -> S:
    return section.model_copy(update=values)


def _unless_set(section: S, **values: Any) -> S:
    return _replace(section, **{key: value for key, value in values.items() if key not in section.model_fields_set})


def _derive(settings: BehaviorSettings) -> BehaviorSettings:
    hyper = settings.hyperparameters
    if isinstance(hyper, SacHyperparameters):
        hyper = _unless_set(hyper, reward_signal_steps_per_update=hyper.steps_per_update)
    elif settings.trainer_type != "auto":
        schedule = hyper.learning_rate_schedule
        hyper = _unless_set(hyper, beta_schedule=schedule, epsilon_schedule=schedule)
    resized: dict[str, Section] = {
        name: _unless_set(signal, network_settings=NetworkSettings(hidden_units=signal.encoding_size))
        for name, signal in settings.reward_signals.active().items()
        if isinstance(signal, LearnedSignalSettings) and signal.encoding_size
    }
    settings = _replace(settings, hyperparameters=hyper, reward_signals=_replace(settings.reward_signals, **resized))
    if play := settings.self_play:
        settings = _replace(settings, self_play=_unless_set(play, team_change=5 * play.save_steps))
    if settings.even_checkpoints and settings.keep_checkpoints > 0:
        settings = _replace(settings, checkpoint_interval=max(settings.max_steps // settings.keep_checkpoints, 1))
    return settings
