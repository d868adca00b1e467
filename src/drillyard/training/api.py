"""`drillyard.train`, and what it shares with the command."""

import argparse
import os
from typing import Any

from drillyard.catalog import built_in_config
from drillyard.config import RunSettings, flag_overrides, load_settings
from drillyard.config.flags import SECTIONS, flag_for
from drillyard.config.load import Source
from drillyard.errors import ConfigError
from drillyard.names import suggestion
from drillyard.training import start
from drillyard.training.reporting.display import Summary, choose_display
from drillyard.training.reporting.listeners import Callback
from drillyard.training.start import Result

__all__ = ["Result", "Summary", "read_settings", "train"]

_KEYS = [*(key for section in SECTIONS.values() for key in section.model_fields), "deterministic", "debug", "set"]
_KEY_BY_FLAG = {flag_for(key).removeprefix("--").replace("-", "_"): key for key in _KEYS}


def train(config: Source = None, *, callback: Callback | None = None, **flags: Any) -> Result:
    """Does what `drillyard train` does, and raises a `DrillyardError` where that would print one.

    `config` is a YAML file, or a mapping of the same shape. The flags are the command's, with underscores:
    `train(env="3DBall", run_id="first", force=True)`. `set` also takes a mapping from keys to values. `callback` is
    given each `Summary`, and stops the run by returning True.
    """
    if callback is not None and not callable(callback):
        raise ConfigError(f"callback must be a function that takes a Summary, but is {callback!r}.")
    arguments = argparse.Namespace()
    for flag, value in flags.items():
        if flag not in _KEY_BY_FLAG:
            raise ConfigError(f"train() has no flag {flag!r}.{suggestion(flag, _KEY_BY_FLAG)}")
        setattr(arguments, _KEY_BY_FLAG[flag], _as_typed(value))
    return start.train(read_settings(config, arguments), choose_display(), callback)


def read_settings(config: Source, flags: argparse.Namespace) -> RunSettings:
    """Without a configuration, a built-in scene takes its own."""
    source = built_in_config(getattr(flags, "env_path", None)) if config is None else config
    return load_settings(source, flag_overrides(flags))


def _as_typed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
