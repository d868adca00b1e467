"""The one interface behind which a Unity player, a Python scene and a Gymnasium environment look alike."""

from collections.abc import Mapping
from typing import Protocol

from drillyard.specs import BehaviorSpec
from drillyard.steps import Exchange, Reply


class Environment(Protocol):
    """A game that takes turns with its driver: `send`, `receive`, `send`, ... The first reply must be a reset.

    The two halves are separate so that the driver can do other work while the game simulates.
    """

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        """The behaviors met so far, by `Name?team=N`. It covers every exchange that has been received."""

    def send(self, reply: Reply) -> None:
        """Hands over the answer to the latest exchange, without waiting for the game."""

    def receive(self) -> Exchange:
        """Waits for the next exchange. Raises `PlayerLostError` if the game has crashed, hung or quit."""

    def close(self) -> None:
        """Ends the game and frees what it held. It may be called more than once."""
