"""A queue of messages from one game, which lets one thread wait for whichever of many games answers first."""

from queue import SimpleQueue
from typing import TypeVar

Message = TypeVar("Message")

WAIT_SLICE = 0.25  # The seconds of any one wait. On Windows, Ctrl-C gets through only between waits.


class Inbox(SimpleQueue[Message]):
    bell: SimpleQueue[None] | None = None  # It gets an entry for each message. Several inboxes may share one.

    def deliver(self, message: Message) -> None:
        self.put(message)
        if self.bell:
            self.bell.put(None)
