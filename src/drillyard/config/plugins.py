"""Users' own encoders, reward signals, learners and statistics writers, by name.

A file can only choose among what an installed package or the running program has registered. It never gives an
import path, so loading one runs no code from it.
"""

import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from drillyard.config.fields import Section, Text
from drillyard.errors import ConfigError, DrillyardError
from drillyard.names import suggestion

Kind: TypeAlias = Literal["encoders", "reward_signals", "learners", "stats_writers"]
Factory: TypeAlias = Callable[..., Any]

_METHODS = {"reward_signals": "reward", "learners": "learn", "stats_writers": "write"}
_registered: dict[str, dict[str, Factory]] = {kind: {} for kind in get_args(Kind)}


def _plain(options: Any) -> Any:
    """Options go into configuration.yaml and checkpoints, which hold only plain data."""
    try:
        return json.loads(json.dumps({} if options is None else options, default=os.fspath))
    except TypeError:
        raise ValueError("must hold only numbers, text, lists and sections") from None


Options = Annotated[dict[str, Any], BeforeValidator(_plain)]


class PluginSettings(Section):
    """An encoder, a learner or a statistics writer. A bare name stands for one with no options. Not in ML-Agents."""

    type: Text
    """The name under which it is registered."""
    options: Options = Field(default_factory=dict)
    """Its keyword-only arguments."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, content: Any) -> Any:
        return {"type": content} if isinstance(content, str) else content


def register(kind: Kind, name: str, factory: Factory) -> None:
    """Makes a plug-in known to this process, as an entry point in the group `drillyard.<kind>` does to all."""
    if kind not in _registered:
        raise ConfigError(f"There are no plug-ins of the kind {kind!r}, only {', '.join(_registered)}.")
    _registered[kind][name] = factory


def _entry_points(kind: Kind) -> Any:
    from importlib.metadata import entry_points  # Only a configuration that names a plug-in pays for this.

    return entry_points(group=f"drillyard.{kind}")


def names(kind: Kind) -> list[str]:
    """Imports none of them."""
    return sorted({*_registered[kind], *_entry_points(kind).names})


def find(kind: Kind, name: str) -> Factory:
    factory = _registered[kind][name] if name in _registered[kind] else _installed(kind, name)
    if not callable(factory):
        raise ConfigError(f"The plug-in {name!r} must be a class or a function, but is {factory!r}.")
    if kind in _METHODS and not hasattr(factory, _METHODS[kind]):
        raise ConfigError(f"The plug-in {name!r} must be a class with a method {_METHODS[kind]}, as all {kind} are.")
    return factory


def _installed(kind: Kind, name: str) -> Any:
    points = list(_entry_points(kind).select(name=name))
    if not points:
        known = names(kind)
        raise ConfigError(
            f"No plug-in {name[:80]!r} is among the {kind} ({', '.join(known) or 'there are none'})."
            f"{suggestion(name, known)} Install the package that has it as an entry point in drillyard.{kind}, or "
            "call drillyard.register."
        )
    if len(targets := {point.value for point in points}) > 1:
        raise ConfigError(f"The plug-in {name!r} is both {' and '.join(sorted(targets))}. Uninstall one.")
    try:
        return points[0].load()
    except Exception as error:  # It is someone else's module, and can fail in any way.
        raise ConfigError(
            f"The plug-in {name!r} ({points[0].value}) cannot be imported: {error!r}. Mend or reinstall its package."
        ) from error


def _keywords(factory: Factory) -> Iterator[tuple[str, Any, bool]]:
    """Each option's name and type, and whether it is required. Without an annotation, its default gives the type."""
    for name, parameter in inspect.signature(factory).parameters.items():
        if parameter.kind == parameter.KEYWORD_ONLY:
            kind, default = parameter.annotation, parameter.default
            if isinstance(kind, str):
                kind = inspect.signature(factory, eval_str=True).parameters[name].annotation
            elif kind is parameter.empty:
                kind = type(default) if isinstance(default, bool | int | float) else Any
            yield name, kind, default is parameter.empty


def arguments(kind: Kind, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, each read as the type that the plug-in declares for it."""
    factory = find(kind, name)
    try:
        keywords = {key: (TypeAdapter(annotation), required) for key, annotation, required in _keywords(factory)}
    except Exception as error:  # Annotations can be any expression.
        raise ConfigError(f"The types of the options of the plug-in {name!r} cannot be read: {error!r}.") from error
    for key in options:
        if key not in keywords:
            known = ", ".join(keywords) or "none"
            raise ConfigError(
                f"The plug-in {name!r} has no option {key!r} (it has {known}).{suggestion(key, keywords)}"
            )
    values = {}
    for key, (adapter, required) in keywords.items():
        if key in options:
            try:
                values[key] = adapter.validate_python(options[key])
            except ValidationError as error:
                fault = error.errors()[0]["msg"]
                raise ConfigError(f"The option {key} of the plug-in {name!r} is {options[key]!r}. {fault}.") from None
        elif required:
            raise ConfigError(f"The plug-in {name!r} needs the option {key}. Give it under 'options'.")
    return values


def make(kind: Kind, name: str, options: Mapping[str, Any], *positional: Any) -> Any:
    factory, keywords = find(kind, name), arguments(kind, name, options)
    try:
        return factory(*positional, **keywords)
    except DrillyardError:
        raise
    except Exception as error:
        raise ConfigError(f"The plug-in {name!r} could not be built: {error!r}. --debug shows where.") from error
