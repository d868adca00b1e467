"""`drillyard check`."""

import argparse
import sys

from drillyard.config import add_flags, dump_settings, flag_overrides, load_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a trainer configuration in YAML")
    add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    text = dump_settings(load_settings(arguments.config, flag_overrides(arguments)))
    sys.stdout.buffer.write(text.encode())  # Redirected to a file, it must be UTF-8 whatever the system's code page.
