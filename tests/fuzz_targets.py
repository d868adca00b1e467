"""What tests/fuzz.py aims at. A target returns a decoder, and damaged bytes for it that were once a real input."""

import contextlib
import io
import os
import struct
import tempfile
import uuid
from functools import cache
from pathlib import Path

import numpy as np
from demo_samples import SPECS, damage, random_recording, write
from PIL import Image
from wire_samples import expected_captures, read_capture

from drillyard.demos import demo_info, read_demo
from drillyard.envs import side_channels as channels
from drillyard.envs.side_channels import formats
from drillyard.errors import DemoError, WireError
from drillyard.wire import messages, png
from drillyard.wire.observations import ImageLayout
from drillyard.wire.schema import AgentInfo, Message, nested, varint
from drillyard.wire.side_channel import decode_frames

EDGES = (0, 1, 2, 3, 127, 128, 255, 2048, 2**16, 2**24, 2**31 - 1, 2**31, 2**32 - 1)
CONVERSATIONS = [read_capture(name) for name in expected_captures() if not name.startswith("1.")]


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        at, span, edge = rng.randrange(len(data) + 1), rng.choice((1, 2, 4, 16, 200)), rng.choice(EDGES)
        piece = data[at : at + span]
        replacement, length = rng.choice(
            [
                (rng.randbytes(1), 1),
                (rng.randbytes(span), span),
                (b"", span),
                (b"", len(data)),
                (piece * rng.choice((2, 50)), span),
                (struct.pack(rng.choice(("<I", ">I")), edge), 4),
                (varint(edge), 1),
            ]
        )
        data[at : at + length] = replacement
    return bytes(data)


def read_varint(data, at):
    end = next(index for index in range(at, at + 10) if data[index] < 128) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data[at:end])), end


def mutate_inside(data, rng):
    """Damages a nested field and keeps the lengths around it true, so that the damage gets past the outer parser."""
    fields, at = [], 0
    with contextlib.suppress(IndexError, StopIteration):
        while at < len(data):
            tag, start = read_varint(data, at)
            value, body = read_varint(data, start) if tag & 7 != 5 else (0, start + 4)
            if tag & 7 == 2 and tag < 128 and body + value <= len(data):
                fields.append((at, tag >> 3, body, body + value))
            at = body + value * (tag & 7 == 2)
    if not fields or rng.random() < 0.08:
        return mutate(data, rng)
    at, number, body, end = rng.choices(fields, [(end - body + 1) ** 0.5 for _, _, body, end in fields])[0]
    copies = rng.choice((0, 2)) if rng.random() < 0.05 else 1
    return data[:at] + nested(number, mutate_inside(data[body:end], rng)) * copies + data[end:]


def wire(rng):
    requests, replies = rng.choice(CONVERSATIONS)
    decoder, turn = messages.ExchangeDecoder(ImageLayout(rng.random() < 0.5, True)), rng.randrange(len(requests))

    def exchange(data):
        result = decoder.decode(data)
        for key, steps in result.steps.items() if result else ():
            wanted = [(len(steps), *sensor.shape) for sensor in decoder.specs[key].observation_specs]
            assert [obs.shape for obs in steps.obs] == wanted
            assert len(steps.allowed) == len(steps.reward) == len(steps.ended) == len(steps)

    if rng.random() < 0.4:  # The first exchange is the one that declares the specs.
        return exchange, mutate_inside(requests[2], rng)
    decoder.decode(requests[2])
    if turn == 0:
        return messages.decode_player_hello, mutate_inside(requests[0], rng)
    if rng.random() < 0.2:
        return lambda data: messages.decode_reply(data, decoder.specs), mutate_inside(replies[turn], rng)
    return exchange, mutate_inside(requests[turn], rng)


def deliver(data):
    known = channels.StatsSideChannel(), channels.FloatPropertiesChannel(), channels.RawBytesChannel(uuid.UUID(int=0))
    channels.SideChannelManager(known).process_side_channel_message(data)
    for _, payload in decode_frames(data):
        for kind in formats.EngineSetting, formats.Parameter, formats.Stat:
            with contextlib.suppress(WireError):
                kind.decode(channels.IncomingMessage(payload))


def side_channel(rng):
    return deliver, mutate(rng.choice(sample_frames()), rng)


def image(rng):
    data, shape, mapping = rng.choice(IMAGES)

    def decode(data):
        assert png.decode(data, shape, mapping).shape == shape

    return decode, mutate(data, rng)


def demo(rng):
    data, spec = rng.choice(sample_demos())
    spec = rng.choice([spec, None])

    def read(data):
        (path := Path(FOLDER.name, "case.demo")).write_bytes(data)
        try:
            demo_info(path)
            read_demo(path, spec)
        except DemoError as error:
            assert "does not fit in memory" not in str(error), error
            raise

    return read, damage(data, rng)


@cache
def sample_demos():
    """Made-up recordings, and Unity's own if DRILLYARD_UNITY_FILES names a folder that has some."""
    path, rng = Path(FOLDER.name, "sample.demo"), np.random.default_rng(0)
    made = [(write(path, spec, *random_recording(spec, n, rng)).read_bytes(), spec) for spec in SPECS for n in (2, 12)]
    real = sorted(Path(folder).rglob("*.demo")) if (folder := os.getenv("DRILLYARD_UNITY_FILES")) else []
    return made + [(file.read_bytes(), None) for file in real]


@cache
def sample_frames():
    parsed = [Message.FromString(data) for sides in CONVERSATIONS for side in sides for data in side]
    return sorted({each.output.step.side_channel + each.input.step.side_channel for each in parsed})


def sample_images():
    for requests, _ in CONVERSATIONS:
        for entry in Message.FromString(requests[2]).output.step.behaviors:
            for record in entry.value.records:
                for each in AgentInfo.FromString(record).observations:
                    if each.png and each.properties == [1, 2, 2]:
                        yield each.png, tuple(each.shape), each.mapping[:]
    for mode in "RGBA", "L", "LA", "P", "1", "I;16":
        file = io.BytesIO()
        Image.linear_gradient("L").resize((9, 7)).convert(mode).save(file, "PNG")
        yield file.getvalue(), (3, 7, 9), ()


FOLDER, IMAGES = tempfile.TemporaryDirectory(), list(sample_images())
TARGETS = {"wire": wire, "side-channel": side_channel, "png": image, "demo": demo}
