"""Collects all that is wrong with a configuration, and says where each thing was typed."""

import logging
from collections.abc import Mapping
from typing import Any

from drillyard.config.document import Key
from drillyard.errors import ConfigError

logger = logging.getLogger(__name__)

Place = tuple[str | int, ...]  # Keys and list indices from the top of the file.

MAX_FINDINGS = 2000
MAX_SHOWN = 50


class Report:
    def __init__(self, source: str, content: Mapping[str, Any]) -> None:
        self.source = source
        self.content = content
        self.findings = 0
        self.spoilt: set[Place] = set()
        self.errors: dict[Any, tuple[int, str]] = {}
        self.warnings: dict[Any, tuple[int, str]] = {}

    def error(self, place: Place, message: str, also: Place = ()) -> None:
        """Notes an error. If `place` was left to its default, the line given is that of `also`."""
        self.spoilt.update(place[:length] for length in range(len(place) + 1))
        self._add(self.errors, place, message, also)

    def warn(self, place: Place, message: str) -> None:
        self._add(self.warnings, place, message)

    def is_sound(self, *places: Place) -> bool:
        """Whether all at and under these places was read as typed. If not, a check on it would only mislead."""
        return self.spoilt.isdisjoint(places)

    def finish(self) -> None:
        """Logs the warnings, and raises the errors as one."""
        for warning in _in_order(self.warnings):
            logger.warning("%s", warning)
        if len(self.errors) == 1:
            raise ConfigError(_in_order(self.errors)[0])
        if self.errors:
            raise ConfigError(
                "\n  ".join([f"The configuration has {len(self.errors)} errors:", *_in_order(self.errors)])
            )

    def _add(self, findings: dict[Any, tuple[int, str]], place: Place, message: str, also: Place = ()) -> None:
        key = self._last_key(place)
        if also and key != place[-1] and (other := self._last_key(also)) == also[-1]:
            key = other
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in place)[1:]
        origin, line = (self.source, 0) if key is None else (key.origin, key.line)
        # A line that several behaviors inherit is reported once.
        identity = (origin, place[-1:], message) if line else (place, message)
        findings.setdefault(identity, (line, f"{origin}: {name} {message}" if origin else f"{name} {message}"))
        self.findings += 1
        if self.findings == MAX_FINDINGS:
            self.errors[()] = 0, f"Checking stopped after {MAX_FINDINGS:,} faults."
            self.finish()

    def _last_key(self, place: Place) -> Key | None:
        """The innermost key on the way to a place that was really typed."""
        found, content = None, self.content
        for part in place:
            if isinstance(part, Key):
                found = part
            if isinstance(content, Mapping) and part in content:
                if not isinstance(part, Key):
                    key = next(key for key in content if key == part)
                    found = key if isinstance(key, Key) else found
                content = content[part]  # type: ignore[index]
            elif isinstance(content, list) and isinstance(part, int) and part < len(content):
                content = content[part]
                first = next(iter(content), None) if isinstance(content, Mapping) else None
                found = first if isinstance(first, Key) else found
            else:
                break
        return found


def _in_order(findings: dict[Any, tuple[int, str]]) -> list[str]:
    lines = [text for _, text in sorted(findings.values(), key=lambda finding: finding[0])]
    return lines[:MAX_SHOWN] + [f"... and {len(lines) - MAX_SHOWN} more."] * (len(lines) > MAX_SHOWN)
