"""`--set a.b.c=value`: changes to a configuration, made before it is checked."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeAlias

from drillyard.config.behavior import BehaviorSettings
from drillyard.config.document import MAX_DEPTH, Key, read_value
from drillyard.config.read_parameters import SAMPLER_KEYS
from drillyard.errors import ConfigError
from drillyard.names import suggestion

logger = logging.getLogger(__name__)

Assignments: TypeAlias = str | Iterable[str] | Mapping[str, Any]  # `key=value` as typed, or values by key

FLAG = "--set"
# The sections whose keys are the user's own names, and the keys that can follow such a name.
NAMED: dict[str, Collection[str]] = {
    "behaviors": BehaviorSettings.model_fields,
    "environment_parameters": (*SAMPLER_KEYS, "curriculum"),
}


def assign(content: Mapping[str, Any], assignments: Assignments) -> dict[str, Any]:
    """Returns a changed copy. A key that starts with a behavior's setting changes it in every behavior."""
    content = dict(content)
    for key, value in _pairs(assignments):
        for path in _paths(key, content):
            content = _placed(_with_default_signal(content, path), path, _marked(value), key)
    return content


def _pairs(assignments: Assignments) -> Iterable[tuple[str, Any]]:
    if isinstance(assignments, Mapping):
        return [(str(key), value) for key, value in assignments.items()]
    pairs = []
    for text in [assignments] if isinstance(assignments, str) else assignments:
        key, equals, value = str(text).partition("=")
        if not equals:
            raise ConfigError(f"{FLAG} {text}: write KEY=VALUE with no space around the '=', such as max_steps=1e6.")
        pairs.append((key.strip(), read_value(value, f"{FLAG} {key}")))
    return pairs


def _section(content: Any, *path: str) -> Mapping[str, Any]:
    for key in path:
        content = content.get(key) if isinstance(content, Mapping) else None
    return content if isinstance(content, Mapping) else {}


def _paths(key: str, content: Mapping[str, Any]) -> list[list[str]]:
    words = re.sub(r"\[(\d+)\](?=\.|$)", r".\1", key).split(".")
    if not words[0] or not words[-1] or len(words) > MAX_DEPTH:
        raise ConfigError(f"{FLAG} {key[:200]}: a key is up to {MAX_DEPTH} names with dots between them.")
    behaviors, has_defaults = _section(content, "behaviors"), content.get("default_settings") is not None
    if words[0] in BehaviorSettings.model_fields:
        defaults = [["default_settings", *words]] if has_defaults or not behaviors else []
        return [*defaults, *(["behaviors", name, *words] for name in behaviors)]
    if words[0] == "default_settings" and words[1:]:
        for name in behaviors:
            if words[-1] in _section(behaviors[name], *words[1:-1]):
                advice = f"Leave out 'default_settings.' to change it in every behavior, {name!r} too."
                logger.warning("%s %s does not reach %r, which has its own. %s", FLAG, key, name, advice)
    if words[0] not in NAMED or not words[1:]:
        return [words]

    # A name may hold dots. It is the longest that is listed, or else it runs up to the first setting.
    section, listed, ends = words[0], _section(content, words[0]), range(2, len(words) + 1)
    if end := max((end for end in ends if ".".join(words[1:end]) in listed), default=0):
        return [[section, ".".join(words[1:end]), *words[end:]]]
    end = next((end for end in ends[:-1] if words[end] in NAMED[section]), 2 if section == "behaviors" else len(words))
    name = ".".join(words[1:end])
    if section == "behaviors" and listed and not has_defaults:
        raise ConfigError(
            f"{FLAG} {key}: the configuration has no behavior {name!r}; it lists {', '.join(map(repr, listed))}."
            f"{suggestion(name, listed)}"
        )
    if advice := suggestion(name, listed):
        logger.warning("%s %s adds %r to %s.%s", FLAG, key, name, section, advice)
    return [[section, name, *words[end:]]]


def _with_default_signal(content: dict[str, Any], path: list[str]) -> dict[str, Any]:
    """Adding a signal to a behavior that lists none must not take away the game's reward."""
    owner = path[: 2 if path[0] == "behaviors" else 1]
    inherits = path[0] == "behaviors" and content.get("default_settings") is not None
    if path[len(owner) : -1][:1] != ["reward_signals"] or inherits or _section(content, *owner, "reward_signals"):
        return content
    seeded: dict[str, Any] = _placed(content, [*owner, "reward_signals"], {"extrinsic": {}}, "")
    return seeded


def _marked(value: Any) -> Any:
    """Has messages about the keys within a value name the flag."""
    if isinstance(value, Mapping):
        return {Key.at(str(key), FLAG): _marked(item) for key, item in value.items()}
    return [_marked(item) for item in value] if isinstance(value, list | tuple) else value


def _placed(node: Any, path: list[str], value: Any, key: str) -> Any:
    """Copies what lies on the path, since YAML's aliases and a caller's mapping share it with others."""
    if not path:
        return value
    word, *rest = path
    if isinstance(node, list | tuple):
        if word not in map(str, range(len(node))):
            raise ConfigError(f"{FLAG} {key}: {word!r} is not a place in that list of {len(node)}, which starts at 0.")
        return [_placed(item, rest, value, key) if str(index) == word else item for index, item in enumerate(node)]
    entries = dict(_section(node))
    if rest and isinstance(entries.get(word), Mapping | list | tuple):
        return entries | {word: _placed(entries[word], rest, value, key)}
    entries.pop(word, None)
    return entries | {Key.at(word, FLAG): _placed(None, rest, value, key)}
