"""Checks every plug-in that a configuration names, so that a bad one is found before the game starts."""

from collections.abc import Mapping
from typing import Any

from drillyard.config import plugins
from drillyard.config.behavior import BehaviorSettings, NetworkSettings, PluginSignalSettings
from drillyard.config.report import Place, Report
from drillyard.config.run import RunSettings
from drillyard.errors import ConfigError


def check_plugins(settings: RunSettings, report: Report) -> None:
    for index, writer in enumerate(settings.stats_writers):
        _check("stats_writers", writer.type, writer.options, ("stats_writers", index), report)
    if settings.default_settings:
        _check_behavior(settings.default_settings, ("default_settings",), report)
    for name, behavior in settings.behaviors.items():
        _check_behavior(behavior, ("behaviors", name), report)


def _check_behavior(settings: BehaviorSettings, place: Place, report: Report) -> None:
    _check_network(settings.network_settings, place, report)
    for name, signal in settings.reward_signals.active().items():
        _check_network(signal.network_settings, (*place, "reward_signals", name), report)
        if isinstance(signal, PluginSignalSettings):
            _check("reward_signals", name, signal.options, (*place, "reward_signals", name), report)
    place = (*place, "learner")
    if (learner := settings.learner) and _check("learners", learner.type, learner.options, place, report):
        suited = getattr(plugins.find("learners", learner.type), "TRAINER_TYPES", None)
        if suited is None:
            report.error(place, f"cannot be used. The plug-in {learner.type!r} must be a subclass of Learner.")
        elif settings.trainer_type not in suited:
            report.error(place, f"needs trainer_type {' or '.join(suited)}, not {settings.trainer_type}.")


def _check_network(network: NetworkSettings, place: Place, report: Report) -> None:
    for sensor, encoder in network.encoders.items():
        if encoder:
            _check("encoders", encoder.type, encoder.options, (*place, "network_settings", "encoders", sensor), report)


def _check(kind: plugins.Kind, name: str, options: Mapping[str, Any], place: Place, report: Report) -> bool:
    try:
        plugins.arguments(kind, name, options)
    except ConfigError as error:
        report.error(place, f"cannot be used. {error}")
        return False
    return True
