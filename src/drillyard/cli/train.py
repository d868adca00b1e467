"""`drillyard train`."""

import argparse
import logging
import sys

from drillyard.catalog import built_in_config
from drillyard.config import add_flags, flag_overrides, load_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", nargs="?", help="a trainer configuration in YAML")
    add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments.config or built_in_config(arguments.env_path), flag_overrides(arguments))
    if settings.debug:
        arguments.debug = True
        logging.getLogger("drillyard").setLevel(logging.DEBUG)

    from drillyard.training.display import Display, LiveDisplay
    from drillyard.training.start import train

    train(settings, LiveDisplay() if sys.stdout.isatty() else Display())
