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
from drillyard.config.report import Place, Report
from drillyard.config.sections import as_mapping, build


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
        settings = settings.replace(hyperparameters=settings.hyperparameters.replace(shared_critic=False))
    if deterministic:
        settings = settings.replace(network_settings=settings.network_settings.replace(deterministic=True))
    return _derive(settings)


def _derive(settings: BehaviorSettings) -> BehaviorSettings:
    hyper = settings.hyperparameters
    if isinstance(hyper, SacHyperparameters):
        hyper = hyper.unless_set(reward_signal_steps_per_update=hyper.steps_per_update)
    elif "learning_rate_schedule" in hyper.model_fields_set:
        schedule = hyper.learning_rate_schedule
        hyper = hyper.unless_set(beta_schedule=schedule, epsilon_schedule=schedule)
    resized = {
        name: signal.unless_set(network_settings=NetworkSettings(hidden_units=signal.encoding_size))
        for name, signal in settings.reward_signals.active().items()
        if isinstance(signal, LearnedSignalSettings) and signal.encoding_size
    }
    settings = settings.replace(hyperparameters=hyper, reward_signals=settings.reward_signals.replace(**resized))
    if play := settings.self_play:
        settings = settings.replace(self_play=play.unless_set(team_change=5 * play.save_steps))
    if settings.even_checkpoints and settings.keep_checkpoints > 0:
        settings = settings.replace(checkpoint_interval=max(settings.max_steps // settings.keep_checkpoints, 1))
    return settings
