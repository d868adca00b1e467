"""Image observations that travel as one or more PNG files, back to back, with three channels in each."""

import io
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from drillyard.errors import WireError
from drillyard.steps import Array

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_HEADER = struct.Struct(">IIBBxxB")
_CHUNK = struct.Struct(">I4s")
# Pillow's mode and raw mode by bit depth, colour type and interlacing, for all that Unity's encoder can write.
_MODES = {
    (8, 0, 0): ("L", "L"),
    (8, 2, 0): ("RGB", "RGB"),
    (8, 6, 0): ("RGBA", "RGBA"),
    (16, 0, 0): ("L", "L;16B"),
    (16, 2, 0): ("RGB", "RGB;16B"),
    (16, 6, 0): ("RGBA", "RGBA;16B"),
}


class Png(NamedTuple):
    file: bytes
    size: tuple[int, int]  # height, width
    format: tuple[int, int, int]  # bit depth, colour type, interlacing
    pixels: bytes  # the zlib stream


def split(data: bytes) -> Iterator[Png]:
    """Yields each file. It follows the chunks, since a signature can also turn up among the pixels."""
    at = 0
    while at < len(data):
        start, kind, parts = at, b"", []
        if not data.startswith(_START, start):
            raise WireError("its compressed data is not a PNG file")
        at += 8
        while kind != b"IEND" and at + 12 <= len(data):
            length, kind = _CHUNK.unpack_from(data, at)
            if kind == b"IDAT":
                parts.append(data[at + 8 : at + 8 + length])
            at += 12 + length
        if kind != b"IEND" or at > len(data):
            raise WireError("its PNG file is cut off")
        width, height, depth, colour, interlaced = _HEADER.unpack_from(data, start + len(_START))
        yield Png(data[start:at], (height, width), (depth, colour, interlaced), b"".join(parts))


def decode(data: bytes, shape: Sequence[int], mapping: Sequence[int] = ()) -> Array:
    """Returns a uint8 image of this [channels, height, width].

    `mapping` gives the channel that each colour plane is averaged into, or -1 to drop the plane.
    """
    channels, height, width = shape
    wanted = len(mapping) or channels
    files: list[Png] = []
    for png in split(data):
        if png.size != (height, width):  # Checked before unpacking, which is what defuses a PNG bomb.
            raise WireError(f"its PNG is {png.size[0]} by {png.size[1]} pixels, not the declared {height} by {width}")
        if 3 * len(files) >= wanted:
            if mapping:
                raise WireError(f"it has more PNG files than the {wanted} entries of its channel mapping need")
            break
        files.append(png)
    if not files:
        raise WireError("it has no PNG file")
    stack = [_planes(png, keep_alpha=wanted == 4 * len(files)) for png in files]
    planes = stack[0] if len(stack) == 1 else np.concatenate(stack)
    if mapping:
        return _merge(planes, mapping, channels)
    if len(planes) < channels:
        raise WireError(f"its PNG files hold {len(planes)} channels, not the declared {channels}")
    return _mean(planes) if channels == 1 else planes[:channels]


def _planes(png: Png, keep_alpha: bool) -> Array:
    try:
        if modes := _MODES.get(png.format):  # `Image.open` would take longer than unpacking a small image does.
            image = Image.frombytes(modes[0], png.size[::-1], png.pixels, "zip", modes[1])
        else:
            image = Image.open(io.BytesIO(png.file), formats=["PNG"])
            if image.size != png.size[::-1]:
                raise ValueError("it states two sizes")
            image = image.convert("RGBA").convert("RGB")
        if image.mode != "RGB" and not (keep_alpha and image.mode == "RGBA"):
            image = image.convert("RGB")
        pixels = np.frombuffer(image.tobytes(), np.uint8)
    except (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError) as error:
        raise WireError(f"its PNG file is damaged ({error})") from None
    return np.ascontiguousarray(pixels.reshape(*png.size, -1).transpose(2, 0, 1))


def _merge(planes: Array, mapping: Sequence[int], channels: int) -> Array:
    # Before package 4.1, a stacked sensor sends too few black planes for its oldest frames until they are filled.
    missing = len(mapping) - len(planes)
    if missing < 0:
        raise WireError(f"its PNG files hold {len(planes)} colour planes, but its channel mapping has {len(mapping)}")
    if missing:
        planes = np.pad(planes, ((missing, 0), (0, 0), (0, 0)))
    if list(mapping) == channel_mapping(channels):
        return planes[:channels]
    sources: list[list[int]] = [[] for _ in range(channels + 1)]  # The last takes the planes mapped to -1.
    for plane, channel in enumerate(mapping):
        sources[channel].append(plane)
    return np.concatenate([_mean(planes[source]) for source in sources[:-1]])


def _mean(planes: Array) -> Array:
    count = len(planes)
    if count == 1:
        return planes
    mean: Array = (planes.sum(0, np.uint32, keepdims=True) + count // 2) // count
    return mean.astype(np.uint8)


def channel_mapping(channels: int) -> list[int]:
    """Returns the mapping that goes with `encode`."""
    return [*range(channels), *[-1] * (-channels % 3)]


def encode(image: Array) -> bytes:
    """Returns a uint8 [channels, height, width] image as RGB files. The last one is filled up with black planes."""
    if spare := -len(image) % 3:
        image = np.pad(image, ((0, spare), (0, 0), (0, 0)))
    files = io.BytesIO()
    for first in range(0, len(image), 3):
        Image.fromarray(image[first : first + 3].transpose(1, 2, 0)).save(files, "PNG", compress_level=1)
    return files.getvalue()
