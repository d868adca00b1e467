"""The `drillyard` command. Each subcommand is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import contextlib
import errno
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from drillyard import __version__
from drillyard.errors import DrillyardError

COMMANDS = {
    "train": "train behaviors, with mlagents-learn's configuration and flags",
    "check": "validate a configuration and print it with every default filled in",
    "evaluate": "measure a model's mean return",
    "tournament": "play models against each other, and rate them",
    "report": "write a web page of runs' learning curves, settings and use of time",
    "clone": "learn a model from demonstrations alone, with no game running",
    "demo": "inspect or record .demo files",
    "export": "write a run's newest checkpoint as an .onnx file",
    "serve": "run a Python scene as a player, like a Unity build",
    "watch": "watch a model play a Python scene, or play it yourself",
}


class ErrorStream(logging.Handler):
    """Looks `sys.stderr` up for each message, since the live display replaces it while it is showing."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # A console that has closed must not stop a run from saving.
            print(self.format(record), file=sys.stderr, flush=True)


def discard(stream: TextIO) -> None:
    """Sends what is left of a stream nowhere. Python would complain, and exit with 120, if it could not flush it."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _reader_has_gone() -> bool:
    """Tells a closed standard output, as after `| head`, from a fault in some other file or pipe."""
    try:
        print(flush=True)
    except OSError as error:
        return error.errno in (errno.EPIPE, errno.EINVAL)  # Windows gives the second.
    return False


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="drillyard", description="Reinforcement learning for games.")
    parser.add_argument("--version", action="version", version=f"drillyard {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words and words[0] == name:  # Only the chosen command is imported, so that the others cost no time.
            module = importlib.import_module(f"drillyard.cli.{name}")
            module.configure(command)
            command.set_defaults(command=module.run)
    return parser.parse_args(words)


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows console or pipe may be unable to show a behavior's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="[%(levelname)s] %(message)s", handlers=[ErrorStream()])
    logging.getLogger("drillyard").setLevel(logging.INFO)
    gc.set_threshold(
        10_000
    )  # At the default, looking for cycles takes a third of the time of a scene with many objects.
    arguments = parse(sys.argv[1:] if words is None else words)
    try:
        arguments.command(arguments)
        if sys.stdout:
            sys.stdout.flush()  # Not by printing nothing: even that fails on a terminal that has closed.
    except DrillyardError as error:
        if getattr(arguments, "debug", False):
            raise
        print(f"drillyard: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError:
        if not _reader_has_gone():
            raise
        discard(sys.stdout)
        return 141  # as a shell reports for any other program
    return 0
