"""A side channel, and the manager that carries a set of them. Both serve the trainer's end and a player's alike."""

import logging
import uuid
from collections.abc import Iterable

from drillyard.wire.side_channel import IncomingMessage, OutgoingMessage, SideChannelError, decode_frames, encode_frame

logger = logging.getLogger(__name__)


class SideChannel:
    """Messages that ride along with exchanges. Subclass it, with the id of the channel at the other end."""

    def __init__(self, channel_id: uuid.UUID) -> None:
        if not isinstance(channel_id, uuid.UUID):
            raise SideChannelError(f"A side channel's id must be a uuid.UUID, not {channel_id!r}.")
        self._channel_id = channel_id
        self.message_queue: list[bytes] = []

    @property
    def channel_id(self) -> uuid.UUID:
        return self._channel_id

    def queue_message_to_send(self, msg: OutgoingMessage) -> None:
        """The message leaves with the next step or reset."""
        self.message_queue.append(bytes(msg.buffer))

    def on_message_received(self, msg: IncomingMessage) -> None:
        """Handles one message. A channel that only sends need not override this."""
        raise SideChannelError(f"{type(self).__name__} received a message, but it only sends.")


class SideChannelManager:
    """Turns its channels' queues into bytes, and bytes into calls of their handlers."""

    def __init__(self, side_channels: Iterable[SideChannel] | None = None) -> None:
        self.channels: dict[uuid.UUID, SideChannel] = {}
        self._strangers: set[uuid.UUID] = set()
        for channel in side_channels or ():
            self.register(channel)

    def register(self, channel: SideChannel) -> None:
        if not isinstance(channel, SideChannel):
            raise SideChannelError(f"Expected an instance of drillyard's SideChannel, but got {channel!r}.")
        if channel.channel_id in self.channels:
            raise SideChannelError(f"Two side channels have the id {channel.channel_id}. Each needs its own.")
        self.channels[channel.channel_id] = channel

    def generate_side_channel_messages(self) -> bytes:
        """Empties every queue, in the order of registration."""
        frames: list[bytes] = []
        for channel_id, channel in self.channels.items():
            if channel.message_queue:
                queue, channel.message_queue = channel.message_queue, []
                frames += [encode_frame(channel_id, payload) for payload in queue]
        return b"".join(frames)

    def process_side_channel_message(self, data: bytes) -> None:
        """Delivers each message in `data`. Those for an unknown channel are dropped, with one warning."""
        for channel_id, payload in decode_frames(data):
            if (channel := self.channels.get(channel_id)) is not None:
                channel.on_message_received(IncomingMessage(payload))
            elif channel_id not in self._strangers and len(self._strangers) < 100:
                self._strangers.add(channel_id)
                logger.warning("Dropping messages for side channel %s, which is not registered here.", channel_id)
