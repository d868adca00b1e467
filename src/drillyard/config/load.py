"""From a file and flags to resolved settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drillyard.config.assignments import assign
from drillyard.config.document import Key, check_inheritance, merge, read_document
from drillyard.config.old_formats import refuse_old_format
from drillyard.config.read_behaviors import check_behavior, inherit, read_behavior
from drillyard.config.read_parameters import check_lessons, read_parameter
from drillyard.config.read_plugins import check_plugins
from drillyard.config.report import Report
from drillyard.config.run import CheckpointSettings, EnvSettings, RunSettings
from drillyard.config.sections import as_mapping, build
from drillyard.errors import ConfigError

Source = str | os.PathLike[str] | Mapping[str, Any] | None


def load_settings(source: Source = None, overrides: Mapping[str, Any] | None = None) -> RunSettings:
    """Reads a YAML file, or a mapping of the same shape, with `overrides` laid over it.

    `overrides` may also hold `deterministic: True`, which applies to every behavior, and under `set` what `--set`
    takes. Warnings are logged, and all errors are raised as one ConfigError.
    """
    overrides = dict(overrides or {})
    deterministic = bool(overrides.pop("deterministic", False))
    assignments = overrides.pop("set", ())
    name, content, repeats = _read(source)
    refuse_old_format(content, name)
    content = merge(content, overrides)
    if not name and not content.get("behaviors") and content.get("default_settings") is None:
        content["default_settings"] = {"trainer_type": "auto"}
    if assignments:
        content = merge(assign(content, assignments), overrides)  # A key's own flag has the last word.
    report = Report(name, content)
    for key, message in repeats:
        report.error((key,), message)

    defaults, default_settings = content.get("default_settings"), None
    if defaults is not None:
        default_settings = read_behavior(defaults, ("default_settings",), report, deterministic)
    entries = {
        key: as_mapping(entry, ("behaviors", key), report)
        for key, entry in _named(content, "behaviors", report).items()
    }
    if isinstance(defaults, Mapping):
        check_inheritance(defaults, len(entries), name)
        entries = {key: inherit(defaults, entry) for key, entry in entries.items()}
        report.content = merge(content, {"behaviors": entries})
    behaviors = {
        str(key): read_behavior(entry, ("behaviors", key), report, deterministic) for key, entry in entries.items()
    }
    parameters = {
        str(key): parameter
        for key, entry in _named(content, "environment_parameters", report).items()
        if (parameter := read_parameter(key, entry, ("environment_parameters", key), report))
    }
    settings = build(
        RunSettings,
        content,
        (),
        report,
        default_settings=default_settings,
        behaviors=behaviors,
        environment_parameters=parameters,
    )
    assert settings is not None  # It has no required key.
    _check_behaviors(settings, report)
    check_lessons(settings, report)
    check_plugins(settings, report)
    _check_players(settings.env_settings, report)
    start = _choose_start(settings.checkpoint_settings, overrides.get("checkpoint_settings"), report)
    report.finish()
    return settings.model_copy(update={"checkpoint_settings": start})


def _read(source: Source) -> tuple[str, Mapping[str, Any], list[tuple[Key, str]]]:
    if source is None or isinstance(source, Mapping):
        return "", source or {}, []
    content, repeats = read_document(Path(source))
    if not isinstance(content, Mapping):
        fault = "is empty" if content is None else "does not hold 'key: value' lines"
        raise ConfigError(f"{source} {fault}. A configuration usually starts with 'behaviors:'.")
    return str(source), content, repeats


def _named(content: Mapping[str, Any], section: str, report: Report) -> dict[str, Any]:
    """The entries of a section whose keys are the user's own names."""
    entries = as_mapping(content.get(section), (section,), report)
    return {key if isinstance(key, str) else str(key): entry for key, entry in entries.items()}


def _check_behaviors(settings: RunSettings, report: Report) -> None:
    inference = settings.checkpoint_settings.inference
    for name, behavior in settings.behaviors.items():
        if "?team=" in name:
            report.error(("behaviors", name), "would match nothing. Leave out '?team=': teams share their settings.")
        check_behavior(behavior, ("behaviors", name), report, inference)
    if not settings.behaviors:
        if settings.default_settings:
            check_behavior(settings.default_settings, ("default_settings",), report, inference)
        elif report.is_sound(()):
            report.warn(("behaviors",), "lists nothing and there is no default_settings, so nothing can be trained.")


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


def _choose_start(settings: CheckpointSettings, typed: Any, report: Report) -> CheckpointSettings:
    """Leaves at most one of `resume` and `initialize_from`, and never `force` with `resume`."""
    resume, initialize_from = settings.resume or settings.load_model, settings.initialize_from
    flags = {key for key, value in typed.items() if value} if isinstance(typed, Mapping) else set()
    place = ("checkpoint_settings",)
    if resume and initialize_from:
        if "initialize_from" in flags and not flags & {"resume", "load_model"}:
            report.warn((*place, "resume"), "is ignored, because --initialize-from was typed.")
            resume = False
        else:
            report.warn((*place, "initialize_from"), "is ignored, because the run resumes.")
            initialize_from = None
    if resume and settings.force:
        report.warn((*place, "force"), "is ignored, because the run resumes.")
    changes = {"resume": resume, "initialize_from": initialize_from, "force": settings.force and not resume}
    return settings.model_copy(update={**changes, "load_model": False})
