import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from wire_samples import KEY, exchange, expected_captures, floats, read_capture, record

from drillyard.errors import WireError
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Actions, Reply, Steps
from drillyard.wire import messages, png
from drillyard.wire.actions import decode_brain
from drillyard.wire.messages import ExchangeDecoder, ExchangeEncoder
from drillyard.wire.observations import ImageLayout
from drillyard.wire.schema import AgentInfo, Brain, nested

FLOATS = st.sampled_from([0.0, -0.0, 1.0]) | st.floats(width=32)
INTS = st.sampled_from([0, 1]) | st.integers(-(2**31), 2**31 - 1)
RECORDS = st.builds(
    lambda first, last, **fields: record(floats(first), floats([]), floats(last, [2, 2]), **fields),
    st.lists(FLOATS, min_size=3, max_size=3),
    st.lists(FLOATS, min_size=4, max_size=4),
    id=INTS,
    reward=FLOATS,
    done=st.booleans(),
    max_step_reached=st.booleans(),
    group_id=INTS,
    group_reward=FLOATS,
    action_mask=st.lists(st.booleans(), min_size=5, max_size=5) | st.lists(st.booleans(), max_size=7),
)


def decode(*records, package="4.0.1", float_order="auto", **options):
    return (
        ExchangeDecoder(ImageLayout.of_package(package, float_order)).decode(exchange(*records, **options)).steps[KEY]
    )


def one_by_one(data):
    """The obvious way to read one record of RECORDS, with branches of 3 and 2."""
    info = AgentInfo.FromString(data)
    forbidden = info.action_mask[:] if len(info.action_mask) == 5 else [False] * 5
    allowed = [all(branch) or not choice for branch in (forbidden[:3], forbidden[3:]) for choice in branch]
    return Steps(
        np.array([info.id], np.int64),
        tuple(np.array(each.floats.data[:], np.float32).reshape(1, *each.shape) for each in info.observations),
        np.array([info.reward], np.float32),
        np.array([info.done]),
        np.array([info.done and info.max_step_reached]),
        np.array([allowed]),
        np.array([info.group_id], np.int64),
        np.array([info.group_reward], np.float32),
    )


def assert_same(steps, wanted):
    for name in Steps.__slots__:
        ours, theirs = getattr(steps, name), getattr(wanted, name)
        for a, b in zip(ours, theirs, strict=True) if name == "obs" else [(ours, theirs)]:
            np.testing.assert_array_equal(a, b, name, strict=True)


@given(st.lists(RECORDS, min_size=1, max_size=6), st.sampled_from([1, 30]))
def test_columns_equal_the_records_read_one_by_one(records, copies):
    assert_same(decode(*records * copies, branches=(3, 2)), Steps.join([one_by_one(each) for each in records] * copies))


def test_a_large_exchange_reads_the_same_in_batches(monkeypatch):
    records = [record(floats([agent, -agent]), id=agent, done=agent == 4) for agent in range(7)]
    whole = decode(*records)
    monkeypatch.setattr("drillyard.wire.records._BATCH_BYTES", 120)  # two or three of them
    assert_same(decode(*records), whole)


@pytest.mark.parametrize("copies", [1, 30])
def test_protobuf_that_unity_would_write_differently_reads_the_same(copies):
    unpacked = b"\x08\x02" + nested(4, struct.pack("<BfBf", 0x0D, 1, 0x0D, 2))
    odd = [
        b"\x50\x05\x58\x01\x58\x00" + nested(13, unpacked),
        b"\x50\x09\x50\x00\x40\x00" + record(floats([3, 4])) + nested(2, b"a field we do not know"),
        record(floats([5, 6], name="another name"), id=1) + nested(11, b"\0\2"),
    ]
    usual = [
        record(floats([1, 2]), id=5, action_mask=[1, 0]),
        record(floats([3, 4])),
        record(floats([5, 6]), id=1, action_mask=[0, 1]),
    ]
    for ours, theirs in zip(odd, usual, strict=True):
        assert_same(decode(*[ours] * copies, branches=(2,)), decode(*[theirs] * copies, branches=(2,)))


@pytest.mark.parametrize(
    ("package", "float_order", "shape", "properties", "sent_as"),
    [
        ("2.0.1", "auto", (2, 4, 3), (2, 2, 1), "hwc"),
        ("2.3.0-exp.3", "auto", (2, 4, 3), (), "hwc"),
        ("3.0.0-exp.1", "auto", (3, 2, 4), (1, 2, 2), "hwc"),
        ("4.0.0", "auto", (3, 2, 4), (0, 0, 0), "hwc"),
        ("4.0.0", "chw", (3, 2, 4), (1, 2, 2), "chw"),
        ("4.0.1", "auto", (3, 2, 4), (1, 2, 2), "chw"),
        ("4.10.0", "auto", (3, 2, 4), (), "chw"),
        ("4.1.0", "hwc", (3, 2, 4), (1, 2, 2), "hwc"),
    ],
)
def test_float_images_come_out_channels_first(package, float_order, shape, properties, sent_as):
    image = np.arange(24.0).reshape(3, 2, 4)
    values = (image.transpose(1, 2, 0) if sent_as == "hwc" else image).ravel().tolist()
    steps = decode(record(floats(values, shape, properties=properties)), package=package, float_order=float_order)
    assert steps.obs[0].tolist() == [image.tolist()]


@pytest.mark.parametrize("shape", [(3, 2, 4), (2, 4, 3)])
def test_a_png_tells_which_way_round_its_shape_is(shape):
    image = np.arange(24, dtype=np.uint8).reshape(3, 2, 4)
    assert (decode(record({"shape": shape, "compression": 1, "png": png.encode(image)})).obs[0] == image).all()


def picture(shape, **fields):
    return {"shape": shape, "compression": 1, "properties": (1, 2, 2), "png": b"x", **fields}


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([record(floats([1])), record(floats([1]), floats([2]), id=3), record()], "Agent 3 has 2 sensors"),
        ([record(floats([0] * 6, [2, 3])), record(floats([0] * 6, [3, 2]), id=3)], r"agent 3 .* \(3, 2\)"),
        ([record(floats([1], [2])), record(floats([1, 2, 3], [2]))], r"1 floats for the shape \(2,\)"),
        ([record(floats([0], [1, 1, 1])), record(picture([1, 1, 1]))], "compression type"),
        ([record(floats([], [-1]))], "not that of a vector"),
        ([record(floats([0], [1, 1, 1, 1]))], "not that of a vector"),
        ([record(picture([3, 30000, 30000]))], "over the limit"),
        ([record(picture([4, 2048, 2048]))] * 100, "the limits are"),
        ([record(picture([2, 1, 1], mapping=[0, 5, -1]))], "channel mapping"),
        ([record(picture([3, 1, 1], name="Eye"))], "'Eye' cannot be read: .* not a PNG"),
        ([record(floats([0], type=3))], "observation type"),
        ([record(floats([0], properties=[1, 1]))], "dimension properties"),
        ([record(*[floats([0])] * 1001)], "1,001 sensors"),
        ([record(floats([1])), record(floats([1]))[:-2], record(floats([1]))], "damaged"),
    ],
)
def test_a_wrong_record_is_explained(records, message):
    with pytest.raises(WireError, match=f"Behavior 'Test.*{message}"):
        decode(*records)


@pytest.mark.parametrize("options", [{"announce": False}, {"branches": (2, 0)}, {"branches": (2**30,)}])
def test_missing_or_absurd_actions_are_refused(options):
    with pytest.raises(WireError, match="actions"):
        decode(record(), **options)


def test_old_action_fields_are_read_when_the_new_ones_are_empty():
    assert decode_brain(Brain(old_sizes=[4], old_is_continuous=True)) == ActionSpec(4)
    assert decode_brain(Brain(old_sizes=[4, 2])) == ActionSpec(0, (4, 2))


@pytest.mark.parametrize("name", [name for name in expected_captures() if not name.startswith("1.")])
def test_what_we_write_as_a_player_reads_back_the_same(name):
    requests, _ = read_capture(name)
    theirs, ours = (
        ExchangeDecoder(ImageLayout.of_package(messages.decode_player_hello(hello)))
        for hello in (requests[0], messages.encode_player_hello())
    )
    encoder = ExchangeEncoder()
    for original in filter(None, map(theirs.decode, requests[2:60])):
        copy = ours.decode(encoder.encode(original, theirs.specs))
        assert (list(copy.steps), copy.side_channel) == (list(original.steps), original.side_channel)
        for key, steps in original.steps.items():
            assert_same(copy.steps[key], steps)
    assert ours.specs == theirs.specs


@given(st.data(), st.integers(1, 20), st.integers(0, 40), st.integers(0, 3), st.binary(max_size=200))
def test_a_reply_is_what_protobuf_reads_it_as(data, n, size, branches, side_channel):
    choices = st.integers(0, data.draw(st.sampled_from([1, 128, 2**14]))) | INTS
    continuous = data.draw(arrays(np.float32, (size, n))).T
    actions = Actions(continuous, data.draw(arrays(np.int32, (n, branches), elements=choices)))
    specs = {"Größe?team=1": BehaviorSpec((), ActionSpec(size, (2,) * branches))}
    reply = messages.decode_reply(
        messages.encode_reply(Reply(dict.fromkeys(specs, actions), False, side_channel)), specs
    )
    assert (reply.reset, reply.side_channel) == (False, side_channel)
    np.testing.assert_array_equal(reply.actions["Größe?team=1"].continuous, actions.continuous, strict=True)
    np.testing.assert_array_equal(reply.actions["Größe?team=1"].discrete, actions.discrete, strict=True)


@given(
    st.sampled_from([read_capture(f"3.0.0-{name}.bin")[0][2] for name in ("squads", "visual-png", "stacked-grid")]),
    st.randoms(use_true_random=False),
)
def test_damage_gives_a_wire_error_or_steps_that_fit_their_spec(message, random):
    damaged, decoder = bytearray(message), ExchangeDecoder(ImageLayout())
    damaged[random.randrange(len(messages.READY), len(damaged))] = random.randrange(256)
    with contextlib.suppress(WireError):
        for key, steps in decoder.decode(bytes(damaged)).steps.items():
            wanted = [(len(steps), *sensor.shape) for sensor in decoder.specs[key].observation_specs]
            assert [obs.shape for obs in steps.obs] == wanted
