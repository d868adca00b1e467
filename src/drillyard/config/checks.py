"""The checks that need several settings at once, made when all have been read."""

from collections.abc import Mapping
from typing import Any

from drillyard.config import plugins
from drillyard.config.behavior import BehaviorSettings, PluginSignalSettings
from drillyard.config.obstacles import obstacles
from drillyard.config.report import Place, Report
from drillyard.config.run import EnvSettings, RunSettings
from drillyard.errors import ConfigError
from drillyard.names import suggestion


def check_settings(settings: RunSettings, report: Report) -> None:
    inference, defaults = settings.checkpoint_settings.inference, settings.default_settings
    if defaults:
        if not settings.behaviors:  # As a mere base for others, they need not be able to learn.
            _check_learning(defaults, ("default_settings",), report, inference)
        _check_plugins(defaults, ("default_settings",), report)
    elif not settings.behaviors and report.is_sound(()):
        report.warn(("behaviors",), "lists nothing and there is no default_settings, so nothing can be trained.")
    for name, behavior in settings.behaviors.items():
        if "?team=" in name:
            report.error(("behaviors", name), "would match nothing. Leave out '?team=': teams share their settings.")
        _check_learning(behavior, ("behaviors", name), report, inference)
        _check_plugins(behavior, ("behaviors", name), report)
    for index, writer in enumerate(settings.stats_writers):
        _is_usable("stats_writers", writer.type, writer.options, ("stats_writers", index), report)
    _check_lessons(settings, report)
    _check_players(settings.env_settings, report)


def _check_learning(settings: BehaviorSettings, place: Place, report: Report, inference: bool) -> None:
    for key, other, message, fatal in obstacles(settings, inference):
        if report.is_sound((*place, "trainer_type"), (*place, *key), (*place, *(other or key))):
            if fatal:
                report.error((*place, *key), message, also=(*place, *other))
            else:
                report.warn((*place, *key), message)
    if settings.network_settings.deterministic and not inference:
        message = "stops the agent exploring, so it will learn little. It is meant for --inference."
        report.warn((*place, "network_settings", "deterministic"), message)


def _check_plugins(settings: BehaviorSettings, place: Place, report: Report) -> None:
    networks = {place: settings.network_settings}
    for name, signal in settings.reward_signals.active().items():
        networks[*place, "reward_signals", name] = signal.network_settings
        if isinstance(signal, PluginSignalSettings):
            _is_usable("reward_signals", name, signal.options, (*place, "reward_signals", name), report)
    for owner, network in networks.items():
        for sensor, encoder in network.encoders.items():
            if encoder:
                where = (*owner, "network_settings", "encoders", sensor)
                _is_usable("encoders", encoder.type, encoder.options, where, report)
    place = (*place, "learner")
    if (learner := settings.learner) and _is_usable("learners", learner.type, learner.options, place, report):
        suited = getattr(plugins.find("learners", learner.type), "TRAINER_TYPES", None)
        if suited is None:
            report.error(place, f"cannot be used. The plug-in {learner.type!r} must be a subclass of Learner.")
        elif settings.trainer_type not in suited:
            report.error(place, f"needs trainer_type {' or '.join(suited)}, not {settings.trainer_type}.")


def _is_usable(kind: plugins.Kind, name: str, options: Mapping[str, Any], place: Place, report: Report) -> bool:
    """Reports a plug-in that is not."""
    try:
        plugins.arguments(kind, name, options)
    except ConfigError as error:
        report.error(place, f"cannot be used. {error}")
        return False
    return True


def _check_lessons(settings: RunSettings, report: Report) -> None:
    """Checks each lesson against the behavior that it measures."""
    for name, parameter in settings.environment_parameters.items():
        for index, lesson in enumerate(parameter.curriculum[:-1]):
            if (criteria := lesson.completion_criteria) is None:
                continue
            place = ("environment_parameters", name, "curriculum", index, "completion_criteria")
            measured = settings.behaviors.get(criteria.behavior, settings.default_settings)
            if measured is None:
                message = f"{criteria.behavior!r} is not under 'behaviors', so this lesson would never end."
                report.warn((*place, "behavior"), message + suggestion(criteria.behavior, settings.behaviors))
            elif criteria.measure == "elo" and measured.self_play is None:
                report.error((*place, "measure"), f"is elo, which needs self_play for {criteria.behavior!r}.")


def _check_players(env: EnvSettings, report: Report) -> None:
    if env.attach and (env.env_path or env.ray):
        report.error(("env_settings", "attach"), "waits for players that you start here. Leave out --env and --ray.")
    elif env.attach and env.num_envs not in (1, env.attach):
        report.error(("env_settings", "attach"), "already says how many players there are. Leave out --num-envs.")
    elif env.ray and env.env_path is None and report.is_sound(("env_settings", "env_path")):
        report.error(("env_settings", "ray"), "needs a game that it can launch. Name a build with --env.")
    elif env.collectors and not env.ray:
        report.error(("env_settings", "collectors"), "has no meaning without --ray.")
    elif env.num_envs > 1 and env.env_path is None and not env.attach and report.is_sound(("env_settings", "env_path")):
        message = f"is {env.num_envs}, but the Editor is one player. Name a build with --env, or use --num-envs 1."
        report.error(("env_settings", "num_envs"), message)
    if env.base_port + (players := env.attach or env.num_envs) - 1 > 65535:
        report.error(("env_settings", "base_port"), f"leaves no room for {players} players below port 65536.")
