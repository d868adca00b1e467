"""Compares runs' `configuration.yaml`. They are not validated, so that a run of any version or plug-in can be shown."""

from collections.abc import Sequence
from typing import Any, NamedTuple

Settings = dict[tuple[str, ...], str]  # text by path, without what is null

# These say where a run is kept or how it was started, and not what it learns.
_BOOKKEEPING = {
    "default_settings": None,  # Each behavior is written out in full.
    "debug": None,
    "checkpoint_settings": {"run_id", "results_dir", "resume", "force", "load_model", "train_model"},
    "env_settings": {"base_port"},
}


class Row(NamedTuple):
    section: str
    key: str
    values: list[str | None]  # for each run


def flatten(content: Any, path: tuple[str, ...] = ()) -> Settings:
    if isinstance(content, list) and all(isinstance(item, str) for item in content):
        content = " ".join(content) or None
    if isinstance(content, dict | list):
        items = content.items() if isinstance(content, dict) else enumerate(content)
        return {full: text for key, item in items for full, text in flatten(item, (*path, str(key))).items()}
    return {path: content} if path and content is not None else {}


def compare(runs: Sequence[Settings]) -> list[Row]:
    """The settings that differ, or all of a single run's. A behavior is compared among the runs that have it."""
    sections = [{_split(path)[0] for path in settings} for settings in runs]
    rows: dict[str, list[Row]] = {}
    for path in filter(_matters, dict.fromkeys(path for settings in runs for path in settings)):
        section, key = _split(path)
        values = [settings.get(path) for settings in runs]
        rivals = [
            value for value, own in zip(values, sections, strict=True) if section in own or path[0] != "behaviors"
        ]
        if len(runs) == 1 or len(set(map(_meaning, rivals))) > 1:
            rows.setdefault(section, []).append(Row(section, key, values))
    return [row for section in rows.values() for row in section]


def _split(path: tuple[str, ...]) -> tuple[str, str]:
    depth = 2 if path[0] == "behaviors" else 1
    return ": ".join(path[:depth]), ".".join(path[depth:])


def _matters(path: tuple[str, ...]) -> bool:
    ignored = _BOOKKEEPING.get(path[0], set())
    # Samplers' seeds follow from the run's, which is shown.
    return ignored is not None and path[-1] not in ignored and path[-2:] != ("sampler_parameters", "seed")


def _meaning(text: str | None) -> str | None:
    """ML-Agents writes 20 where drillyard writes 20.0."""
    try:
        return text and repr(float(text))
    except ValueError:
        return text
