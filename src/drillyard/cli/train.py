"""`drillyard train`."""

import argparse
import logging
import signal
import sys

from drillyard.cli import discard
from drillyard.config import add_flags


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", nargs="?", help="a trainer configuration in YAML")
    add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from drillyard.training.allocator import keep_freed_memory
    from drillyard.training.api import read_settings
    from drillyard.training.reporting.display import choose_display
    from drillyard.training.start import train

    settings = read_settings(arguments.config, arguments)
    if settings.debug:
        arguments.debug = True
        logging.getLogger("drillyard").setLevel(logging.DEBUG)
    keep_freed_memory()
    # The run handles Ctrl-C itself, and then puts this back. An impatient second one would spoil Python's exit.
    usual = signal.signal(signal.SIGINT, lambda *_: None)
    interrupted = False
    try:
        interrupted = train(settings, choose_display()).interrupted
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN if interrupted else usual)
    _drop_unread_output()


def _drop_unread_output() -> None:
    """The run has succeeded, even if its console has closed or its output went to `| head`."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            discard(stream)
