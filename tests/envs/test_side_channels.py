import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wire_samples import read_capture

from drillyard.envs import side_channels as channels
from drillyard.envs.side_channels import IncomingMessage, OutgoingMessage, SideChannelError, SideChannelManager, formats
from drillyard.envs.side_channels.formats import EngineSetting, Parameter, ParameterKind, Stat
from drillyard.errors import WireError
from drillyard.wire.messages import decode_reply
from drillyard.wire.side_channel import decode_frames, encode_frame

ID = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
VALUES = {
    "bool": st.booleans(),
    "int32": st.integers(-(2**31), 2**31 - 1),
    "float32": st.floats(width=32, allow_nan=False),
    "float32_list": st.lists(st.floats(width=32, allow_nan=False)),
    "string": st.text(st.characters(max_codepoint=127)),
}


def recorded(channel_id):
    """What mlagents-learn sent on a channel with its first reset."""
    data = decode_reply(read_capture("3.0.0-ball.bin")[1][1], {}).side_channel
    return [payload for channel, payload in decode_frames(data) if channel == channel_id]


def test_a_frame_has_the_id_in_dotnet_order_and_then_the_length():
    assert encode_frame(ID, b"!").hex() == "1e894c530f81ea11a9d0822485860400" + "01000000" + "21"


@given(st.lists(st.one_of(*(st.tuples(st.just(kind), values) for kind, values in VALUES.items()))))
def test_values_are_read_back_in_order_and_then_defaults(values):
    outgoing = OutgoingMessage()
    for kind, value in values:
        getattr(outgoing, f"write_{kind}")(value)
    incoming = IncomingMessage(bytes(outgoing.buffer))
    assert [(kind, getattr(incoming, f"read_{kind}")()) for kind, _ in values] == values
    assert (incoming.read_int32(7), incoming.read_string(), incoming.read_float32_list()) == (7, "", [])


@pytest.mark.parametrize("data", [b"\1\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7fabc"])
@pytest.mark.parametrize("read", [IncomingMessage.read_string, IncomingMessage.read_float32_list])
def test_a_cut_off_value_is_an_error(read, data):
    with pytest.raises(WireError, match="no whole value"):
        read(IncomingMessage(data))


@pytest.mark.parametrize("data", [b"short", encode_frame(ID, b"abc")[:-1], ID.bytes_le + b"\xec\xff\xff\xff"])
def test_a_damaged_frame_is_an_error(data):
    with pytest.raises(WireError, match="cut off or damaged"):
        list(decode_frames(data))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: OutgoingMessage().write_string("größe"), "only ASCII"),
        (lambda: OutgoingMessage().write_int32(2**31), "32-bit integer"),
        (lambda: OutgoingMessage().write_float32(1e39), "32-bit float"),
        (lambda: channels.RawBytesChannel("534c891e"), "uuid.UUID"),
        (lambda: SideChannelManager([channels.StatsSideChannel]), "instance"),
        (lambda: SideChannelManager([channels.StatsSideChannel(), channels.StatsSideChannel()]), "Two side channels"),
        (lambda: channels.EngineConfigurationChannel().set_configuration_parameters(width=5), "together"),
        (lambda: channels.EnvironmentParametersChannel().on_message_received(IncomingMessage(b"")), "only sends"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(SideChannelError, match=message):
        call()


def test_engine_settings_are_the_bytes_that_mlagents_learn_sent():
    channel = channels.EngineConfigurationChannel()
    channel.set_configuration(channels.EngineConfig(84, 84, 5, 20, -1, 60))
    assert channel.message_queue == recorded(channel.channel_id)
    settings = [EngineSetting.decode(IncomingMessage(payload)) for payload in channel.message_queue]
    assert settings[::2] == [("screen_size", (84, 84)), ("time_scale", (20.0,)), ("capture_frame_rate", (60,))]


def test_every_kind_of_parameter_is_the_bytes_that_mlagents_learn_sent():
    channel, kinds = channels.EnvironmentParametersChannel(), set()
    for payload in recorded(channel.channel_id):
        key, kind, values, seed = Parameter.decode(IncomingMessage(payload))
        kinds.add(kind)
        if kind == ParameterKind.CONSTANT:
            channel.set_float_parameter(key, *values)
        elif kind == ParameterKind.UNIFORM:
            channel.set_uniform_sampler_parameters(key, *values, seed)
        elif kind == ParameterKind.GAUSSIAN:
            channel.set_gaussian_sampler_parameters(key, *values, seed)
        else:
            channel.set_multirangeuniform_sampler_parameters(key, zip(values[::2], values[1::2], strict=True), seed)
    assert kinds == set(ParameterKind)
    assert channel.message_queue == recorded(channel.channel_id)


def test_stats_are_collected_until_they_are_taken():
    channel, total = channels.StatsSideChannel(), channels.StatsAggregationMethod.SUM
    frame = encode_frame(formats.STATS_ID, Stat("Deaths", 2, total).encode().buffer)
    SideChannelManager([channel]).process_side_channel_message(frame * 2)
    assert channel.get_and_reset_stats() == {"Deaths": [(2, total), (2, total)]}
    assert not channel.get_and_reset_stats()


def test_properties_reach_the_other_end_without_an_echo_and_strangers_get_one_warning(caplog):
    ours, theirs, raw = (
        channels.FloatPropertiesChannel(),
        channels.FloatPropertiesChannel(),
        channels.RawBytesChannel(ID),
    )
    sender, receiver = SideChannelManager([raw, ours]), SideChannelManager([theirs])
    ours.set_property("speed", 1.5)
    raw.send_raw_data(b"")
    raw.send_raw_data(b"again")
    receiver.process_side_channel_message(sender.generate_side_channel_messages())
    assert ours.get_property_dict_copy() == theirs.get_property_dict_copy() == {"speed": 1.5}
    assert (theirs.list_properties(), theirs.get_property("size")) == (["speed"], None)
    assert sender.generate_side_channel_messages() == receiver.generate_side_channel_messages() == b""
    assert caplog.text.count(str(ID)) == 1
