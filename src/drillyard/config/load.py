"""From a file and flags to resolved settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drillyard.config.assignments import assign
from drillyard.config.checks import check_settings
from drillyard.config.document import Key, check_inheritance, merge, read_document
from drillyard.config.old_formats import refuse_old_format
from drillyard.config.read_behaviors import inherit, read_behavior
from drillyard.config.read_parameters import read_parameter
from drillyard.config.report import Report
from drillyard.config.run import CheckpointSettings, RunSettings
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
    settings = _build(content, report, deterministic)
    check_settings(settings, report)
    start = _choose_start(settings.checkpoint_settings, overrides.get("checkpoint_settings"), report)
    report.finish()
    return settings.replace(checkpoint_settings=start)


def _read(source: Source) -> tuple[str, Mapping[str, Any], list[tuple[Key, str]]]:
    if source is None or isinstance(source, Mapping):
        return "", source or {}, []
    content, repeats = read_document(Path(source))
    if not isinstance(content, Mapping):
        fault = "is empty" if content is None else "does not hold 'key: value' lines"
        raise ConfigError(f"{source} {fault}. A configuration usually starts with 'behaviors:'.")
    return str(source), content, repeats


def _build(content: Mapping[str, Any], report: Report, deterministic: bool) -> RunSettings:
    built: dict[str, Any] = {"default_settings": None}
    if (defaults := content.get("default_settings")) is not None:
        built["default_settings"] = read_behavior(defaults, ("default_settings",), report, deterministic)
    entries = {
        key: as_mapping(entry, ("behaviors", key), report)
        for key, entry in _named(content, "behaviors", report).items()
    }
    if isinstance(defaults, Mapping):
        check_inheritance(defaults, len(entries), report.source)
        entries = {key: inherit(defaults, entry) for key, entry in entries.items()}
        report.content = merge(content, {"behaviors": entries})
    built["behaviors"] = {
        str(key): read_behavior(entry, ("behaviors", key), report, deterministic) for key, entry in entries.items()
    }
    built["environment_parameters"] = {
        str(key): parameter
        for key, entry in _named(content, "environment_parameters", report).items()
        if (parameter := read_parameter(key, entry, ("environment_parameters", key), report))
    }
    settings = build(RunSettings, content, (), report, **built)
    assert settings is not None  # It has no required key.
    return settings


def _named(content: Mapping[str, Any], section: str, report: Report) -> dict[str, Any]:
    """The entries of a section whose keys are the user's own names."""
    entries = as_mapping(content.get(section), (section,), report)
    return {key if isinstance(key, str) else str(key): entry for key, entry in entries.items()}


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
    force = settings.force and not resume
    return settings.replace(resume=resume, initialize_from=initialize_from, force=force, load_model=False)
