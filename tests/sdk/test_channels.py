import uuid
from itertools import islice

import pytest
from sdk_probes import Probe, Trainer, adding

from drillyard.envs import side_channels as trainers
from drillyard.envs.side_channels import formats
from drillyard.sdk import Academy, FloatProperties, RawBytesChannel, StatsAggregationMethod
from drillyard.sdk.samplers import dotnet_integers
from drillyard.wire.side_channel import encode_frame


def queued(*channels):
    return trainers.SideChannelManager(channels).generate_side_channel_messages()


@pytest.mark.parametrize(
    ("seed", "integers"),
    [
        (0, [1559595546, 1755192844, 1649316166]),
        (42, [1434747710, 302596119, 269548474]),
        (-1337, [448584296, 253439744, 676384244]),
    ],
)
def test_the_generator_is_dotnets(seed, integers):
    assert list(islice(dotnet_integers(seed), 3)) == integers


def test_samplers_give_unitys_values_and_restart_when_sent_again():
    channel, academy = trainers.EnvironmentParametersChannel(), Academy()
    for _ in range(2):
        channel.set_uniform_sampler_parameters("uniform", 1, 2, 1337)
        channel.set_gaussian_sampler_parameters("gaussian", 3, 0.2, 1337)
        channel.set_multirangeuniform_sampler_parameters("ranges", [(1.2, 2), (3.2, 4.1)], 1337)
        channel.set_uniform_sampler_parameters("point", 4, 4, 1)
        academy.side_channels.process_side_channel_message(queued(channel))
        parameters = academy.parameters
        assert [parameters.get("uniform", 0) for _ in range(2)] == pytest.approx([1.208888, 1.118017], abs=1e-6)
        assert parameters.sample("gaussian", 0, 2) == pytest.approx([2.936162, 2.951348], abs=1e-6)
        assert parameters.sample("ranges", 0, 2) == pytest.approx([3.387999, 1.294413], abs=1e-6)
        assert (parameters.get("point", 0), parameters.get("unknown", 9)) == (4, 9)


def test_the_first_messages_arrive_before_the_scene_is_built():
    parameters, engine, seen = trainers.EnvironmentParametersChannel(), trainers.EngineConfigurationChannel(), []
    raw = RawBytesChannel(uuid.uuid4())
    mine = RawBytesChannel(raw.channel_id)
    parameters.set_float_parameter("mass", 2)
    engine.set_configuration_parameters(width=3, height=4, time_scale=20)
    raw.send_raw_data(b"early")

    def build(academy):
        academy.parameters.register_callback("mass", seen.append)
        academy.side_channels.register(mine)
        academy.add(Probe())

    trainer = Trainer(build, queued(parameters, engine, raw) + encode_frame(formats.TRAINING_ANALYTICS_ID, b"any"))
    assert (seen, mine.get_and_clear_received_messages()) == ([2], [b"early"])
    assert trainer.env.academy.engine.settings == {"screen_size": (3, 4), "time_scale": 20}
    parameters.set_float_parameter("mass", 3)
    parameters.set_uniform_sampler_parameters("mass", 0, 1, 1)
    trainer.step(side_channel=queued(parameters))
    assert seen == [2, 3]


def test_unknown_channels_and_kinds_are_warned_about(caplog):
    strange = encode_frame(uuid.uuid4(), b"") + encode_frame(formats.ENGINE_CONFIGURATION_ID, b"\x09\0\0\0")
    Trainer(adding(Probe()), strange).step()
    assert "kind 9" in caplog.text
    assert "not registered" in caplog.text


def test_stats_and_float_properties_reach_the_trainer():
    mine, theirs, stats, seen = FloatProperties(), trainers.FloatPropertiesChannel(), trainers.StatsSideChannel(), []
    trainer = Trainer(adding(Probe()))
    academy = trainer.env.academy
    academy.side_channels.register(mine)
    mine.register_callback("wind", seen.append)
    mine.set_property("wind", 1)
    theirs.set_property("wind", 2)
    academy.stats.add("Größe", 3, StatsAggregationMethod.SUM)
    trainer.step(side_channel=queued(theirs))
    trainers.SideChannelManager([theirs, stats]).process_side_channel_message(trainer.exchange.side_channel)
    assert (seen, mine.get_property("wind"), theirs.get_property("wind")) == ([1, 2], 2, 1)
    assert stats.get_and_reset_stats() == {"Gr??e": [(3, StatsAggregationMethod.SUM)]}  # as Unity spells it
