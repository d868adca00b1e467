"""Loopback ports: which are free, and whether anyone is connected to one of ours."""

import errno
import socket
import sys

import psutil


def loopback_addresses(port: int) -> list[str] | None:
    """Returns the addresses that `localhost` can mean on this machine, or None if the port is taken on any."""
    addresses = []
    for family, loopback, address in (socket.AF_INET, "127.0.0.1", "127.0.0.1"), (socket.AF_INET6, "::1", "[::1]"):
        try:
            # Windows and macOS would let us take loopback from under a program that listens on every address.
            for host in (loopback,) if sys.platform == "linux" else (loopback, ""):
                with socket.socket(family) as probe:
                    if sys.platform != "win32":  # There it would mean sharing the port, not ignoring TIME_WAIT.
                        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    probe.bind((host, port))
        except OSError as error:
            if family == socket.AF_INET or isinstance(error, PermissionError) or error.errno == errno.EADDRINUSE:
                return None
        else:
            addresses.append(f"{address}:{port}")
    return addresses


def free_port() -> int:
    """Returns a port that the system has just found free."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def sockets_on(port: int) -> list[tuple[str, str]]:
    """Returns the address and state of each TCP socket on a port that this process listens on."""
    # Windows has one table for all processes, which does not always name the owner. macOS shows only root the others'.
    sockets = psutil.net_connections("tcp") if sys.platform == "win32" else psutil.Process().net_connections("tcp")
    return [(each.laddr.ip, each.status) for each in sockets if each.laddr and each.laddr.port == port]


def is_deserted(port: int) -> bool:
    """Whether no client is connected to our port. gRPC tells of a lost client only during a call."""
    try:
        states = {state for _, state in sockets_on(port)}
    except (psutil.Error, OSError):
        return False
    return psutil.CONN_LISTEN in states and psutil.CONN_ESTABLISHED not in states
