"""Stand-ins for Unity that tests can launch.

`race_build()` is the race's player, as a path that works as `file_name` or `--env` on every system:

    UnityPlayer(race_build(), base_port=free_port(), additional_args=["--scene", "crowd", "--crash-after", "5"])
    drillyard train CONFIG --env <race_build()> --env-args --scene crowd

`editor(port, ...)` runs the same player by itself, as pressing Play does.
"""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from drillyard.envs.ports import free_port

__all__ = ["closed_port", "editor", "free_port", "is_running", "race_build", "wait_until"]


def race_build():
    return str(Path(__file__).with_name("race_player.py"))


@contextmanager
def closed_port():
    """A port on which nothing listens, and which nobody else can take meanwhile."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def editor(port, *arguments):
    process = subprocess.Popen([sys.executable, race_build(), "--mlagents-port", str(port), *arguments])
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
