"""YAML to plain dicts, lists and text, and back.

Scalars stay as they were typed, because only the setting knows whether `007` or `on` is a number, a switch or a name.
"""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from drillyard.errors import ConfigError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 20_000  # Counting each alias as all that it stands for.

_NULLS = {"", "~", "null", "Null", "NULL"}
_STANDARD_TAGS = {"str", "int", "float", "bool", "null", "seq", "map"}
_HINTS = {
    "'\\t'": "YAML does not allow tabs here: use spaces.",
    "'`'": "Remove the ``` lines that came with the pasted text.",
    "escape": "Within double quotes a backslash is special: put Windows paths in single quotes.",
    "mapping values": "Check the indentation, and that this key and the one above each have a colon and a plain space.",
    "expected <block end>": "Keys of one section must be indented equally.",
    "expected ':'": "Each key needs a colon and a space after it.",
}


class Key(str):
    """A key that knows where it was typed, so that a message can say so after any amount of merging."""

    origin: str  # "file:line" or a flag
    line: int
    blank: bool  # Nothing follows the colon, not even "null".

    @classmethod
    def at(cls, text: str, origin: str, line: int = 0, blank: bool = False) -> Self:
        key = cls(text)
        key.origin, key.line, key.blank = origin, line, blank
        return key


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Lays one nested mapping over another. A key with nothing after it leaves an inherited section as it is."""
    merged = {key: value for key, value in base.items() if key not in over}
    for key, value in over.items():
        below = base.get(key)
        if isinstance(below, Mapping) and isinstance(value, Mapping):
            merged[key] = merge(below, value)
        else:
            merged[key] = below if isinstance(below, Mapping) and is_blank(key) else value
    return merged


def check_inheritance(defaults: Any, heirs: int, source: str) -> None:
    """Inheriting multiplies a file's content as aliases do."""
    if len(repr(defaults)) * heirs > MAX_BYTES:
        raise ConfigError(
            f"{source or 'The configuration'} passes the limit of {MAX_BYTES >> 20} MiB once its defaults are written "
            f"out for {heirs:,} behaviors. Leave out the behaviors that need only the defaults."
        )


def is_blank(key: str) -> bool:
    return isinstance(key, Key) and key.blank


def read_document(path: Path) -> tuple[Any, list[tuple[Key, str]]]:
    """Returns a file's content and its repeated keys, which are reported along with any other fault."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the configuration file {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a configuration. Is it YAML?")
    builder = _Builder(path, YAML(typ="safe", pure=True).parse(content))
    try:
        return builder.document(), builder.repeats
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: this is not text in UTF-8 or UTF-16. Save the file as UTF-8.") from None
    except MarkedYAMLError as error:
        # A key without its colon is only noticed on a later line.
        mark = error.context_mark if "simple key" in str(error.context) else error.problem_mark
        hint = next((f" {hint}" for clue, hint in _HINTS.items() if clue in error.problem), "")
        raise ConfigError(f"{path}:{mark.line + 1}: this is not valid YAML: {error.problem}.{hint}") from None
    except (ValueError, OverflowError, AssertionError) as error:  # An escape past Unicode's end; "%YAML 1.7".
        raise ConfigError(f"{path}:{builder.line}: what follows is not valid YAML: {error}.") from None


def read_value(text: str, origin: str) -> Any:
    """Reads what follows the '=' of a flag, within the same limits as a file."""
    builder = _Builder(origin, YAML(typ="safe", pure=True).parse(text))
    try:
        value = builder.document()
    except (MarkedYAMLError, ReaderError, ValueError, OverflowError, AssertionError) as error:
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise ConfigError(f"{origin}: the value is not valid YAML: {problem}. Put text in single quotes.") from None
    for key, message in builder.repeats:
        raise ConfigError(f"{origin}: {key} {message}")
    return value


def write_document(content: Any) -> str:
    """Writes YAML 1.1, which ML-Agents reads: `on` and `007` as names are quoted, and exponents have a point."""
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = MAX_BYTES
    text = io.StringIO()
    yaml.dump(content, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()


class _Builder:
    """Builds values from the parser's events, stopping as soon as a limit is passed."""

    def __init__(self, path: Path | str, stream: Iterator[Any]) -> None:
        self.path, self.stream = path, stream
        self.line = 1
        self.values = 0
        self.anchors: dict[str, Any] = {}
        self.repeats: list[tuple[Key, str]] = []

    def document(self) -> Any:
        content = None
        for event in self.stream:
            if isinstance(event, events.NodeEvent) and (value := self.value(event, 0)) is not None:
                if content is not None:
                    raise self.fault("this belongs to a second YAML document. Remove the '---' above it.")
                content = value
        return content

    def fault(self, message: str) -> ConfigError:
        return ConfigError(f"{self.path}:{self.line}: {message}")

    def count(self, value: Any, depth: int) -> None:
        self.values += 1 + (len(value) // 100 if isinstance(value, str) else 0)  # Long text weighs more.
        if self.values > MAX_VALUES:
            raise self.fault(f"the file passes the limit of {MAX_VALUES:,} values, with its aliases written out.")
        if depth > MAX_DEPTH:
            raise self.fault(f"the file passes the limit of {MAX_DEPTH} levels of nesting.")
        if isinstance(value, dict | list):
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self.count(item, depth + 1)

    def value(self, event: Any, depth: int) -> Any:
        self.line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fault(f"*{event.anchor} refers to no finished &{event.anchor} above it.")
            self.count(value := self.anchors[event.anchor], depth)
            return value
        if event.tag and str(event.tag).removeprefix("tag:yaml.org,2002:") not in _STANDARD_TAGS:
            raise self.fault(f"the tag {event.tag} is not supported. Remove it.")
        self.count(getattr(event, "value", None), depth)
        if isinstance(event, events.ScalarEvent):
            value = None if event.value in _NULLS and not event.style else event.value
        elif isinstance(event, events.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.children()]
        else:
            value = self.mapping(depth)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.stream), events.CollectionEndEvent):
            yield event

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        shared: list[Any] = []
        for event in self.children():
            text, line = self.value(event, depth + 1), self.line
            if not isinstance(text, str):
                raise self.fault("a key must be a name.")
            following = next(self.stream)
            blank = isinstance(following, events.ScalarEvent) and not following.value and not following.style
            key, value = Key.at(text, f"{self.path}:{line}", line, blank), self.value(following, depth + 1)
            if key == "<<":
                shared += value if isinstance(value, list) else [value]
            elif key in own:
                self.repeats.append((key, f"is set twice, on line {lines[key]} and line {line}. Keep one."))
            else:
                own[key], lines[key] = value, line
        for other in shared:
            if not isinstance(other, dict):
                raise self.fault("'<<' must be followed by an alias of a section.")
            own.update((key, value) for key, value in other.items() if key not in own)
        return own
