"""Conversations recorded from Unity's own C# code, replayed over real gRPC."""

from contextlib import closing

import numpy as np
import pytest
from players import free_port
from wire_samples import Client, expected_captures, read_capture

from drillyard.envs import DecisionSteps, TerminalSteps
from drillyard.envs.player import UnityPlayer
from drillyard.envs.side_channels import IncomingMessage, formats
from drillyard.errors import PlayerLostError, WireError
from drillyard.steps import Reply
from drillyard.wire import messages
from drillyard.wire.schema import Message
from drillyard.wire.side_channel import decode_frames

EXPECTED = expected_captures()


def checksum(array):
    flat = array.astype(np.float64).ravel()
    return [flat.sum(), flat @ (np.arange(len(flat)) % 97 + 1)]


def check_spec(spec, wanted, package):
    assert spec.action_spec.continuous_size == wanted["continuous"]
    assert list(spec.action_spec.discrete_branches) == wanted["branches"]
    for sensor, declared in zip(spec.observation_specs, wanted["observations"], strict=True):
        shape, properties = declared["shape"], declared["dimension_properties"]
        if package == "2.0.1" and len(shape) == 3:
            shape, properties = np.roll(shape, 1).tolist(), np.roll(properties, 1).tolist()
        assert (sensor.name, sensor.observation_type.value) == (declared["name"], declared["type"])
        assert (list(sensor.shape), list(sensor.dimension_property)) == (shape, properties)


def check_rows(rows, wanted, spec, package):
    assert rows.agent_id.tolist() == wanted["agent_id"]
    assert rows.group_id.tolist() == wanted.get("group_id", [0] * len(rows))
    assert rows.reward == pytest.approx(wanted["reward"], rel=1e-6)
    assert rows.group_reward == pytest.approx(wanted.get("group_reward", [0] * len(rows)), rel=1e-6)
    if isinstance(rows, TerminalSteps):
        assert rows.interrupted.tolist() == wanted["interrupted"]
    elif spec.action_spec.discrete_branches:
        assert ["".join(map(str, row)) for row in np.hstack(rows.action_mask).astype(int)] == wanted["masked"]
    for obs, sensor, sums in zip(rows.obs, spec.observation_specs, wanted["obs"], strict=True):
        # These were recorded in the order height, width, channels: rightly for 2.0.1, and scrambled for 3.0.0's floats.
        as_recorded = obs.ndim == 4 and (package == "2.0.1" or not sensor.compressed)
        assert checksum(obs.transpose(0, 2, 3, 1) if as_recorded else obs) == pytest.approx(sums, rel=2e-6, abs=1e-5)
        if sensor.name == "Camera":
            channel, row, column = np.indices(sensor.shape)
            for image in obs * 255:
                np.testing.assert_allclose(image, 4 * row + column + 50 * channel + image[0, 0, 0], atol=1e-3)


def check_exchange(exchange, entry, specs, package):
    behaviors = {key: wanted for key, wanted in entry.get("behaviors", {}).items() if wanted}
    assert exchange.steps.keys() == behaviors.keys()
    for key, wanted in behaviors.items():
        steps, spec = exchange.steps[key], specs[key]
        assert "".join("DT"[ended] for ended in steps.ended.tolist()) == wanted["order"]
        if "decision" in wanted:
            check_rows(DecisionSteps.of(steps.deciding(), spec.action_spec), wanted["decision"], spec, package)
        if "terminal" in wanted:
            check_rows(TerminalSteps.of(steps[steps.ended]), wanted["terminal"], spec, package)
        if "error" in wanted:  # ML-Agents fails on a stack whose older frame is not filled yet.
            assert not steps.obs[0][:, :5].any()
            assert steps.obs[0][:, 5:].any(axis=(1, 2, 3)).all()
    for (channel, payload), wanted in zip(
        decode_frames(exchange.side_channel), entry.get("side_channel", []), strict=True
    ):
        if wanted["channel"] == "stats":
            key, value, method = formats.Stat.decode(IncomingMessage(payload))
            assert (channel, key, method.value) == (formats.STATS_ID, wanted["key"], wanted["aggregation"])
            assert value == pytest.approx(wanted["value"], rel=1e-6)
        else:
            assert (str(channel), payload.hex()) == (wanted["channel"], wanted["hex"])


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.startswith("1.")])
def test_a_capture_decodes_as_recorded_and_each_decision_gets_an_action(name):
    expected, (requests, _) = EXPECTED[name], read_capture(name)
    package, sent = expected["player_hello"]["package_version"], []
    np.random.seed(0)
    if requests[-1] != messages.CLOSE:
        requests.append(messages.CLOSE)
    with closing(UnityPlayer(base_port=free_port(), seed=1)) as player, Client(player.port, requests) as client:
        player.send(Reply(reset=True))
        for entry in expected["exchanges"][2 : len(requests) - 1]:
            exchange, specs = player.receive(), player.specs
            check_exchange(exchange, entry, specs, package)
            counts = {key: len(steps.deciding()) for key, steps in exchange.steps.items()}
            sent.append({key: specs[key].action_spec.random_action(n) for key, n in counts.items() if n})
            player.send(Reply(sent[-1]))
        with pytest.raises(PlayerLostError, match="left play mode"):
            player.receive()
        client.thread.join()

    assert specs.keys() == expected["behaviors"].keys()
    for key, wanted in expected["behaviors"].items():
        check_spec(specs[key], wanted, package)
    greeting, reset, *replies, farewell = client.replies
    assert Message.FromString(greeting) == Message.FromString(read_capture("3.0.0-ball.bin")[1][0])
    assert messages.decode_reply(reset, specs).reset
    assert farewell == messages.CLOSE
    for data, actions in zip(replies, sent, strict=True):
        assert Message.FromString(data).input.HasField("step")
        received = messages.decode_reply(data, specs).actions
        assert received.keys() == actions.keys()
        for key in actions:
            assert np.array_equal(received[key].continuous, actions[key].continuous)
            assert np.array_equal(received[key].discrete, actions[key].discrete)


def test_package_1_is_told_to_upgrade():
    requests, _ = read_capture("1.0.8-handshake.bin")
    with closing(UnityPlayer(base_port=free_port())) as player, Client(player.port, requests):
        player.send(Reply(reset=True))
        with pytest.raises(WireError, match=r"'1\.0\.8'.*2\.0 or later.*Package Manager"):
            player.receive()
