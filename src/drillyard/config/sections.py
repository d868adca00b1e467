"""Turns a mapping into a settings class, reporting every fault in it rather than the first."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError

from drillyard.config import behavior, parameters, plugins, run
from drillyard.config.document import Key, is_blank
from drillyard.config.fields import Section
from drillyard.config.report import Place, Report
from drillyard.names import nearest, suggestion

S = TypeVar("S", bound=Section)
ABSENT: Any = object()  # Stands for a part whose faults have been reported.

# ML-Agents ignores unknown keys in these sections, so working files have them.
LENIENT = (
    behavior.NetworkSettings,
    behavior.MemorySettings,
    behavior.SelfPlaySettings,
    behavior.CloningSettings,
    parameters.CompletionCriteria,
    run.TorchSettings,
)
HOMES: dict[type[Section], str] = {
    run.RunSettings: "at the top level, with no indentation",
    behavior.BehaviorSettings: "directly under a behavior's name",
    behavior.OnPolicyHyperparameters: "under hyperparameters, with trainer_type ppo or poca",
    behavior.SacHyperparameters: "under hyperparameters, with trainer_type sac",
    behavior.NetworkSettings: "under network_settings",
    behavior.MemorySettings: "under network_settings.memory",
    behavior.RewardSignals: "under reward_signals",
    behavior.RewardSignalSettings: "under a reward signal's name, such as reward_signals.extrinsic",
    behavior.GailSettings: "under reward_signals.gail",
    behavior.CloningSettings: "under behavioral_cloning",
    behavior.SelfPlaySettings: "under self_play",
    behavior.StoppingSettings: "under early_stopping",
    parameters.Lesson: "directly in a lesson",
    parameters.CompletionCriteria: "under completion_criteria",
    run.EnvSettings: "under env_settings",
    run.EngineSettings: "under engine_settings",
    run.CheckpointSettings: "under checkpoint_settings",
    run.TorchSettings: "under torch_settings",
}
_WORDING = {
    "greater_than": "must be more than {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:,.10g}",
    "multiple_of": "must be a multiple of {multiple_of}",
    "literal_error": "must be {expected}",
    "value_error": "{error}",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "tuple_type": "must be a list, such as [a, b]",
    "dict_type": "must be a section of 'key: value' lines",
    "model_type": "must be a name, or a section with 'type' and 'options'",
    "too_short": "must hold at least {min_length}",
    "too_long": "must hold at most {max_length}",
}


def as_mapping(content: Any, place: Place, report: Report) -> Mapping[str, Any]:
    """The keys of a section. An empty section has none."""
    if isinstance(content, Mapping):
        return content
    if content is not None:
        advice = " Put a plain space after the colon." if isinstance(content, str) and ":" in content else ""
        report.error(
            place, f"must be a section of indented 'key: value' lines, but is {reprlib.repr(content)}.{advice}"
        )
    return {}


def report_unknown(key: str, known: Iterable[str], place: Place, report: Report, lenient: bool = False) -> None:
    key, known = key if isinstance(key, str) else str(key), list(known)
    home = next((home for section, home in HOMES.items() if key in section.model_fields), None)
    if not key.isprintable():
        advice = f" It holds an invisible character: {key[:80]!r}. Type the line again, with plain spaces."
    elif key == "use_recurrent":
        advice = " A 'memory' section under network_settings is what turns memory on."
    elif home:
        advice = f" It belongs {home}."
    else:
        closest = nearest(key, known, cutoff=0)
        advice = suggestion(key, known) or f" The nearest is {closest!r}, of: {', '.join(known)}."
    if lenient and not (isinstance(key, Key) and not key.line):  # No working file depends on a slip in a flag.
        report.warn((*place, key), f"is not a setting here, and is ignored.{advice}")
    else:
        report.error((*place, key), f"is not a setting here.{advice}")


def build(section: type[S], content: Any, place: Place, report: Report, **built: Any) -> S | None:
    """Reads a section and those within it, but for the ones already `built`.

    A faulty key is reported and takes its default, so that reading can go on. Returns None if it has none.
    """
    values = {}
    for key, value in as_mapping(content, place, report).items():
        if key not in section.model_fields and section is behavior.RewardSignals:
            values[str(key)] = _build_plugin_signal(key, value, place, report)
        elif key not in section.model_fields:
            report_unknown(key, section.model_fields, place, report, section in LENIENT)
        elif key not in built:
            values[str(key)] = _build_inner(section, key, value, place, report)
    values = {key: value for key, value in (values | built).items() if value is not ABSENT}
    try:
        return section(**values)
    except ValidationError as failure:
        for error in failure.errors():
            where = (*place, *error["loc"])
            if report.is_sound(where[: len(place) + 1]) or error["type"] not in ("missing", "too_short"):
                report.error(where, _describe(error))
            values.pop(str(error["loc"][0]), None)
    missing = any(field.is_required() and key not in values for key, field in section.model_fields.items())
    return None if missing else section(**values)


def _build_plugin_signal(key: str, value: Any, place: Place, report: Report) -> Any:
    if key not in (installed := plugins.names("reward_signals")):
        report_unknown(key, [*behavior.RewardSignals.model_fields, *installed], place, report)
        return ABSENT
    if value is None and not is_blank(key):
        return None
    return build(behavior.PluginSignalSettings, value, (*place, key), report)


def _build_inner(section: type[Section], key: str, value: Any, place: Place, report: Report) -> Any:
    annotation = section.model_fields[key].annotation
    inner, *rest = get_args(annotation) or [annotation]
    if get_origin(inner) or not (isinstance(inner, type) and issubclass(inner, Section)):
        return value
    if inner is plugins.PluginSettings:  # It may be a bare name.
        return value
    if value is None and rest and not (section is behavior.RewardSignals and is_blank(key)):
        if is_blank(key):
            report.warn((*place, key), f"has nothing under it, so it is off. '{key}: {{}}' turns it on with defaults.")
        return None
    return build(inner, value, (*place, key), report) or ABSENT


def _describe(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return "is required."
    if error["type"] == "extra_forbidden":
        return "is not a setting here. A plug-in has a 'type', and its own settings go under 'options'."
    if error["input"] is None:
        return "has no value. Give it one, or remove the line."
    wording = _WORDING.get(error["type"])
    rule = wording.format(**error.get("ctx", {})) if wording else f"is wrong ({error['msg']})"
    advice = ""
    if error["type"] == "literal_error":
        advice = suggestion(str(error["input"]), error["ctx"]["expected"].split("'")[1::2], cutoff=0.7)
    return f"{rule}, but is {reprlib.repr(error['input'])}.{advice}"
