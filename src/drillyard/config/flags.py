"""mlagents-learn's flags, made from the settings that they override."""

import argparse
import logging
from collections.abc import Collection
from typing import Any

from drillyard.config.document import Key
from drillyard.config.fields import Section
from drillyard.config.run import CheckpointSettings, EngineSettings, EnvSettings, RunSettings, TorchSettings

logger = logging.getLogger(__name__)

SECTIONS: dict[str, type[Section]] = {
    "env_settings": EnvSettings,
    "engine_settings": EngineSettings,
    "checkpoint_settings": CheckpointSettings,
    "torch_settings": TorchSettings,
}
_IRREGULAR = {"env_path": "--env", "load_model": "--load", "train_model": "--train", "device": "--torch-device"}
_SWITCHES = {
    "deterministic": "Acts with the mean or the likeliest choice, in every behavior.",
    "debug": RunSettings.model_fields["debug"].description,
    "torch": argparse.SUPPRESS,
    "tensorflow": argparse.SUPPRESS,
}


def flag_for(key: str) -> str:
    return _IRREGULAR.get(key, f"--{key.replace('_', '-')}")


def add_flags(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    """Adds every flag, or those of the keys in `only`. Each is stored under its key, as None unless typed."""
    for name, section in SECTIONS.items():
        group = parser.add_argument_group(name.replace("_", " "))
        for key, field in section.model_fields.items():
            if only is not None and key not in only:
                continue
            options: dict[str, Any] = {"dest": key, "default": None, "help": field.description}
            if field.annotation is bool:
                options["action"] = "store_true"
            elif key == "env_args":
                options["nargs"] = argparse.REMAINDER
            elif key == "ray":
                options |= {"nargs": "?", "const": "local", "metavar": "ADDRESS"}
            elif field.default is not None:
                options["help"] += f" Default: {field.default}."
                options["metavar"] = "N" if isinstance(field.default, int | float) else None
            group.add_argument(flag_for(key), **options)
    for key, description in _SWITCHES.items():
        if only is None or key in only:
            parser.add_argument(flag_for(key), action="store_true", help=description)
    if only is None or "set" in only:
        description = "Overrides any key, such as behaviors.Walker.max_steps=1e6. It can be given many times."
        parser.add_argument("--set", action="append", metavar="KEY=VALUE", help=description)


def flag_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that were typed, nested as in the file. They are validated with it."""

    def typed(keys: Collection[str]) -> dict[str, Any]:
        values = {key: getattr(arguments, key, None) for key in keys}
        return {
            Key.at(key, flag_for(key)): value
            for key, value in values.items()
            if value is not None and value is not False
        }

    for key in typed(["torch", "tensorflow"]):
        logger.warning("%s is ignored: training always uses PyTorch.", flag_for(key))
    sections = {name: values for name, section in SECTIONS.items() if (values := typed(section.model_fields))}
    return sections | typed(["deterministic", "debug", "set"])
