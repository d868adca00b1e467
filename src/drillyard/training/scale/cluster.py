"""Starts or joins a Ray cluster, and keeps a local one on loopback and silent."""

import ipaddress
import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from drillyard.envs.headcount import cores
from drillyard.errors import ConfigError, RunError
from drillyard.training.interrupts import SIGNALS

LOCAL = "local"
CONNECT_SECONDS = 10
STORE_BYTES = 512 << 20  # for a local Ray, which would otherwise claim a third of the memory


def import_ray(*, loopback: bool) -> Any:
    """Ray reads these settings as it is imported, and its processes inherit them."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if loopback:  # Despite its name this holds on Linux too. Ray then takes 127.0.0.1, and looks for no other address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    try:
        import ray
    except ModuleNotFoundError as error:
        raise ConfigError('--ray needs Ray. Get it with: pip install "drillyard[ray]"') from error
    if loopback and ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise ConfigError(
            "Ray was imported before drillyard could keep it on 127.0.0.1. Import it later, or first set the "
            "environment variable RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER to 0."
        )
    return ray


@contextmanager
def without_api_server() -> Iterator[None]:
    """With the dashboard and usage statistics off, Ray still starts a process that asks clouds' metadata servers
    which cloud this is. No setting stops that, and collectors do not need the process.

    Should Ray rename the method, the patch fails before anything has started.
    """
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


def _own_address(address: str) -> str:
    """Returns the address by which the cluster sees this machine. Ray would retry a closed port for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise ConfigError(
            f"--ray takes the HOST:PORT that `ray start --head` printed, or nothing, but it was given {address!r}. "
            "A configuration file goes before --ray."
        )
    try:
        with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
            return str(connection.getsockname()[0])
    except OSError as error:
        raise RunError(
            f"No Ray cluster answers at {address}: {error.strerror or error}. Check that `ray start --head` is "
            "running there, and that no firewall is in the way. Without an address, --ray starts a local Ray."
        ) from error


@contextmanager
def connected(address: str, collectors: int) -> Iterator[Any]:
    """Yields the `ray` module, connected."""
    own = "127.0.0.1" if address == LOCAL else _own_address(address)
    options: dict[str, Any] = {"_node_ip_address": own, "logging_level": logging.ERROR, "log_to_driver": False}
    if address == LOCAL and "RAY_AUTH_MODE" not in os.environ:  # Or any user of this machine could run code in it.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    ray = import_ray(loopback=ipaddress.ip_address(own).is_loopback)
    if ray.is_initialized():  # The program that called `train` has connected, and will disconnect.
        yield ray
        return
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Ray's own handler would end the run unsaved.
            for number in SIGNALS:  # It takes SIGTERM, and on Windows SIGBREAK.
                stack.callback(signal.signal, number, signal.getsignal(number))
        if address == LOCAL:
            stack.enter_context(without_api_server())
            options |= {"include_dashboard": False, "num_cpus": max(cores(), collectors), "num_gpus": 0}
            options |= {"object_store_memory": STORE_BYTES}
            options |= {"resources": {"TPU": 0}}  # For a TPU that it found, Ray would ask a metadata server too.
        try:
            ray.init(address, **options)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            ray.shutdown()
            raise RunError(
                f"Ray could not start or join the cluster ({address}): {error}\nThis machine must be one of its "
                "nodes, and all of them need the same versions of Python and Ray."
            ) from error
    try:
        yield ray
    finally:
        ray.shutdown()
