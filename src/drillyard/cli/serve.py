"""`drillyard serve`: runs a scene as a player, taking the flags of a Unity build."""

import argparse
import logging
from pathlib import Path

from drillyard.catalog import load_scene
from drillyard.errors import ConfigError
from drillyard.sdk.player import serve
from drillyard.wire.messages import EDITOR_PORT

logger = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scene", help="a built-in scene, FILE.py:FUNCTION or MODULE:FUNCTION")
    add(
        "--mlagents-port",
        "--port",
        type=int,
        default=EDITOR_PORT,
        metavar="PORT",
        help=f"the trainer's port (default: {EDITOR_PORT}, where a trainer without --env waits for the Editor)",
    )
    add("--wait", type=float, default=30, metavar="SECONDS", help="how long to wait for a trainer (default: 30)")
    add("--model", type=Path, help="if no trainer answers, play this .onnx file or run, rather than the heuristic")
    add("--steps", type=int, default=5000, metavar="N", help="if no trainer answers, play N steps (default: 5000)")
    add("-logFile", "-logfile", dest="log_file", metavar="FILE", help="also write the log to this file")
    ignored = parser.add_argument_group("flags of a Unity build that have no effect here")
    for flag in "-nographics", "-batchmode":
        ignored.add_argument(flag, action="store_true")
    for flag in "-screen-width", "-screen-height", "-screen-fullscreen", "-screen-quality":
        ignored.add_argument(flag, metavar="VALUE")


def run(arguments: argparse.Namespace) -> None:
    port = arguments.mlagents_port
    if not 0 < port < 65536:
        raise ConfigError(f"The port must be from 1 to 65535, and is {port}.")
    if not 0 <= arguments.wait <= 86400:
        raise ConfigError(f"--wait must be from 0 to 86400 seconds, and is {arguments.wait:g}.")
    if arguments.log_file not in (None, "-"):  # To Unity, a dash is the console.
        _log_to(Path(arguments.log_file))
    scene = load_scene(arguments.scene)
    logger.info("Waiting up to %g s for a trainer on port %d.", arguments.wait, port)
    if not serve(scene, port, wait=arguments.wait):
        logger.warning("No trainer answered on port %d, so %s plays alone.", port, arguments.model or "the heuristic")
        _play_alone(arguments)


def _play_alone(arguments: argparse.Namespace) -> None:
    from drillyard.cli.watch import keep_score, open_alone, print_scores  # They would slow a player's start.

    with open_alone(arguments.scene, arguments.model) as academy:
        scores = keep_score(academy)
        for _ in range(arguments.steps):
            academy.step()
    print_scores(scores)


def _log_to(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        logging.getLogger().addHandler(logging.FileHandler(path, "w", encoding="utf-8"))
    except OSError as error:
        raise ConfigError(f"Cannot write the log {path}: {error.strerror}. Choose another name.") from None
