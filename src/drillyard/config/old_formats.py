"""Recognises files written for ML-Agents before 1.0, and works out today's form to show in the refusal."""

from collections.abc import Mapping
from typing import Any

from drillyard.config.behavior import BehaviorSettings, MemorySettings, NetworkSettings
from drillyard.config.document import Key, check_inheritance, write_document
from drillyard.config.fields import TRUE, number
from drillyard.config.read_behaviors import hyperparameters_of
from drillyard.config.run import RunSettings
from drillyard.errors import ConfigError


def refuse_old_format(content: Mapping[str, Any], source: str) -> None:
    signs: list[str] = []  # The keys that give an old format away.
    new = _upgrade(content, signs, source)
    if signs:
        origin = signs[0].origin if isinstance(signs[0], Key) else source or "The configuration"
        raise ConfigError(
            f"{origin}: {str(signs[0])!r} belongs to an old format, from before ML-Agents 1.0. "
            f"Replace the content with its new form:\n\n{write_document(_typed(new))}"
        )


def _sections(content: Any) -> dict[str, Mapping[str, Any]]:
    items = content.items() if isinstance(content, Mapping) else ()
    return {key: value for key, value in items if isinstance(value, Mapping)}


def _keys(content: Mapping[str, Any], *names: str) -> list[str]:
    return [key for key in content if key in names]


def _is_flat(entry: Mapping[str, Any]) -> bool:
    """Whether a behavior is in the flat form, rather than in today's with a slip in it."""
    if _keys(entry, "trainer_type", "hyperparameters", "network_settings"):
        return False
    return bool(_keys(entry, "trainer", "use_recurrent"))


def _upgrade(content: Mapping[str, Any], signs: list[str], source: str) -> dict[str, Any]:
    loose = {key: value for key, value in _sections(content).items() if key not in RunSettings.model_fields}
    new = {key: value for key, value in content.items() if key not in loose}
    # Curricula and samplers first had files of their own, and then sections.
    curricula = {**_sections(loose.pop("curriculum", None)), **loose}
    samplers = {**_sections(loose.pop("parameter_randomization", None)), **loose}
    signs += _keys(content, "curriculum", "parameter_randomization")
    curricula = {name: entry for name, entry in curricula.items() if "thresholds" in entry}
    samplers = {name: entry for name, entry in samplers.items() if "sampler-type" in entry}
    if not (curricula or samplers):
        signs.clear()
    signs += [*curricula, *samplers]

    loose = {name: entry for name, entry in loose.items() if name not in curricula and name not in samplers}
    behaviors = _sections(content.get("behaviors")) | loose
    default = behaviors.get("default", {})
    flat = {name for name, entry in behaviors.items() if _is_flat(entry)}
    if "default" in loose and "trainer_type" not in default:
        flat.add("default")
    if flat:
        signs += [(_keys(entry, "trainer") or [name])[0] for name, entry in behaviors.items() if name in flat]
        check_inheritance(default, len(behaviors), source)
        upgraded = {
            name: _upgrade_behavior({**default, **entry}) if name in flat or "default" in flat else entry
            for name, entry in behaviors.items()
        }
        if "default" in upgraded:
            new["default_settings"] = upgraded.pop("default")
        new["behaviors"] = upgraded

    parameters = dict(typed) if isinstance(typed := content.get("environment_parameters"), Mapping) else {}
    for name, entry in _sections(parameters).items():
        if isinstance(entry.get("curriculum"), list):
            parameters[name] = {"curriculum": [_name_lesson(lesson, signs) for lesson in entry["curriculum"]]}
    for behavior, entry in curricula.items():
        parameters |= _upgrade_curriculum(behavior, entry)
    for name, entry in samplers.items():
        arguments = {key: value for key, value in entry.items() if key != "sampler-type"}
        parameters[name] = {"sampler_type": entry["sampler-type"], "sampler_parameters": arguments}
    new["environment_parameters"] = parameters
    return {key: value for key, value in new.items() if value and key != "resampling-interval"}


def _upgrade_behavior(old: Mapping[str, Any]) -> dict[str, Any]:
    def part(keys: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in old.items() if key in keys}

    trainer_type = old.get("trainer", "ppo")
    network = part(NetworkSettings.model_fields)
    if str(old.get("use_recurrent")).lower() in TRUE:
        network["memory"] = part(MemorySettings.model_fields)
    return {
        "trainer_type": trainer_type,
        "hyperparameters": part(hyperparameters_of(trainer_type).model_fields),
        "network_settings": network,
        **part(BehaviorSettings.model_fields),
    }


def _upgrade_curriculum(behavior: str, old: Mapping[str, Any]) -> dict[str, Any]:
    thresholds = old["thresholds"] if isinstance(old["thresholds"], list) else []
    shared = {
        "behavior": behavior,
        "measure": old.get("measure", "reward"),
        "min_lesson_length": old.get("min_lesson_length", 1),
        "signal_smoothing": old.get("signal_smoothing", False),
    }

    def lesson(index: int, value: Any, last: bool) -> dict[str, Any]:
        ending = {"completion_criteria": {**shared, "threshold": thresholds[index]}} if not last else {}
        return {"name": f"Lesson{index}", "value": value, **ending}

    def lessons(values: list[Any]) -> list[dict[str, Any]]:
        values = values[: len(thresholds) + 1]
        return [lesson(index, value, index == len(values) - 1) for index, value in enumerate(values)]

    listed = old["parameters"].items() if isinstance(old.get("parameters"), Mapping) else ()
    return {name: {"curriculum": lessons(values)} for name, values in listed if isinstance(values, list)}


def _name_lesson(lesson: Any, signs: list[str]) -> Any:
    """`- Lesson0: {...}` becomes `- name: Lesson0`."""
    for name, entry in _sections(lesson).items():
        if len(lesson) == 1 and name not in ("value", "completion_criteria"):
            signs.append(name)
            return {"name": name, **entry}
    return lesson


def _typed(content: Any) -> Any:
    """Gives text the types that it seems to have, so that numbers are written without quotes."""
    if isinstance(content, Mapping):
        return {str(key): _typed(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_typed(value) for value in content]
    if content is None or str(content).lower() in ("true", "false"):
        return content and str(content).lower() == "true"
    try:
        value = float(number(content))
    except ValueError:
        return str(content)
    return int(value) if value.is_integer() else value
