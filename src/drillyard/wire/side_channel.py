"""Side-channel bytes: the frames that carry messages, and the values inside a message. All are little-endian."""

import functools
import struct
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from drillyard.errors import DrillyardError, WireError

_FRAME = struct.Struct("<16si")


class SideChannelError(DrillyardError):
    """A side channel was given something that it cannot carry."""


def encode_frame(channel_id: uuid.UUID, payload: bytes | bytearray) -> bytes:
    return _FRAME.pack(channel_id.bytes_le, len(payload)) + payload


def decode_frames(data: bytes) -> Iterator[tuple[uuid.UUID, bytes]]:
    """Yields each message's channel and payload."""
    at = 0
    while at < len(data):
        start = at + _FRAME.size
        channel, length = _FRAME.unpack_from(data, at) if start <= len(data) else (b"", -1)
        if not 0 <= length <= len(data) - start:
            raise WireError(f"The side-channel data is cut off or damaged at byte {at:,} of {len(data):,}.")
        at = start + length
        yield _channel_id(channel), data[start:at]


@functools.lru_cache(64)  # Making a UUID takes as long as reading a small message.
def _channel_id(data: bytes) -> uuid.UUID:
    return uuid.UUID(bytes_le=data)


class OutgoingMessage:
    """Writes values one after another, for the other end to read in the same order."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def write_bool(self, b: bool) -> None:
        self._write("?", "a bool", b)

    def write_int32(self, i: int) -> None:
        self._write("i", "a 32-bit integer", i)

    def write_float32(self, f: float) -> None:
        self._write("f", "a 32-bit float", f)

    def write_float32_list(self, float_list: Sequence[float]) -> None:
        self._write(f"i{len(float_list)}f", "a count and that many 32-bit floats", len(float_list), *float_list)

    def write_string(self, s: str) -> None:
        if not s.isascii():
            raise SideChannelError(f"Unity's side channels carry only ASCII text, which {s!r} is not.")
        self.write_int32(len(s))
        self.buffer += s.encode()

    def set_raw_bytes(self, buffer: bytes | bytearray) -> None:
        """Replaces everything written so far."""
        self.buffer = bytearray(buffer)

    def _write(self, layout: str, expected: str, *values: object) -> None:
        try:
            self.buffer += struct.pack(f"<{layout}", *values)
        except (struct.error, OverflowError):
            given = ", ".join(map(repr, values[:8]))
            raise SideChannelError(f"A side-channel message expected {expected}, but got {given}.") from None


class IncomingMessage:
    """Reads values in the order in which they were written. At the end of the message, a read gives its default."""

    def __init__(self, buffer: bytes, offset: int = 0) -> None:
        self.buffer = buffer
        self.offset = offset

    def read_bool(self, default_value: bool = False) -> bool:
        return default_value if self._at_end() else bool(self._read("?")[0])

    def read_int32(self, default_value: int = 0) -> int:
        return default_value if self._at_end() else int(self._read("i")[0])

    def read_float32(self, default_value: float = 0.0) -> float:
        return default_value if self._at_end() else float(self._read("f")[0])

    def read_float32_list(self, default_value: list[float] | None = None) -> list[float]:
        return (default_value or []) if self._at_end() else list(self._read(f"{self.read_int32()}f"))

    def read_string(self, default_value: str = "") -> str:
        return default_value if self._at_end() else str(self._read(f"{self.read_int32()}s")[0], "ascii", "replace")

    def get_raw_bytes(self) -> bytes:
        return bytes(self.buffer)

    def _at_end(self) -> bool:
        return self.offset >= len(self.buffer)

    def _read(self, layout: str) -> tuple[Any, ...]:
        try:
            values = struct.unpack_from(f"<{layout}", self.buffer, self.offset)
        except struct.error:
            raise WireError(
                f"A side-channel message of {len(self.buffer):,} bytes has no whole value at byte {self.offset:,}. "
                "Both ends must write and read the same types in the same order."
            ) from None
        self.offset += struct.calcsize(f"<{layout}")
        return values
