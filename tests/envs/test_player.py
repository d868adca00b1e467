"""The server's end, against a client in this process that stands in for the Editor."""

import signal
import socket
import threading
from contextlib import closing

import grpc
import numpy as np
import psutil
import pytest
from players import editor, free_port, wait_until
from wire_samples import KEY, Client, exchange, floats, hello, record

from drillyard.envs import UnityTimeOutException, UnityWorkerInUseException, ports, server
from drillyard.envs.player import UnityPlayer
from drillyard.errors import PlayerError, PlayerLostError, WireError
from drillyard.steps import Reply
from drillyard.wire import messages
from drillyard.wire.messages import CLOSE, READY

STEP = exchange(record(floats([1.0]), id=7))
START = [hello(), READY, STEP]


def listening(**options):
    player = UnityPlayer(**{"base_port": free_port(), **options})
    player.send(Reply(reset=True))
    return closing(player)


@pytest.fixture
def when_idle(monkeypatch):
    """Things to do, one each time that a wait for a connected Editor has come up empty."""
    deeds, is_deserted = [], ports.is_deserted

    def look(port):
        if deeds:
            deeds.pop(0)()
        return is_deserted(port)

    monkeypatch.setattr(ports, "is_deserted", look)
    return deeds


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_both_kinds_of_localhost_connect(host):
    if host == "[::1]" and len(ports.loopback_addresses(free_port())) == 1:
        pytest.skip("this machine has no IPv6")
    with listening() as player, Client(player.port, START, host):
        assert player.receive().steps[KEY].agent.tolist() == [7]
        player.close()


def test_it_listens_on_loopback_only():
    with listening() as player:
        hosts = {host for host, _ in ports.sockets_on(player.port)}
    assert hosts
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_the_handshake_needs_no_call_of_ours():
    with listening(seed=2**31 + 5, num_areas=3) as player, Client(player.port, START[:2]) as client:
        client.thread.join()
        assert messages.decode_trainer_hello(client.replies[0]) == (5 - 2**31, 3)
        assert messages.decode_reply(client.replies[1], {}).reset


def test_a_port_is_never_shared_but_is_free_again_after_closing():
    with listening() as player, Client(player.port, START):
        player.receive()
        with pytest.raises(UnityWorkerInUseException, match=f"Port {player.port} is in use"):
            UnityPlayer(base_port=player.port)
        player.close()
    with listening(base_port=player.port) as again, Client(again.port, START):
        assert KEY in again.receive().steps
        again.close()


def test_the_editors_default_port_does_not_move(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(messages, "EDITOR_PORT", taken.getsockname()[1])
        with pytest.raises(UnityWorkerInUseException, match="use a build"):
            UnityPlayer()
        with pytest.raises(UnityWorkerInUseException, match="Project Settings"):
            UnityPlayer(base_port=messages.EDITOR_PORT)


def test_an_attached_players_port_does_not_move_and_the_advice_is_not_about_the_editor(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(messages, "BUILD_PORT", taken.getsockname()[1])
        for base_port in None, messages.BUILD_PORT:
            with pytest.raises(UnityWorkerInUseException, match="choose another base port"):
                UnityPlayer(base_port=base_port, attached=True)


@pytest.mark.parametrize(
    ("package", "order", "hwc"), [("3.0.0", "auto", True), ("4.0.1", "auto", False), ("3.0.0", "chw", False)]
)
def test_it_tells_how_its_demos_store_images(package, order, hwc):
    with listening(float_order=order) as player, Client(player.port, [hello(package=package), READY, STEP]):
        player.receive()
        assert player.floats_hwc is hwc
        player.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"worker_id": 1}, "worker_id must be 0"),
        ({"base_port": 70000}, "from 1 to 65535"),
        ({"timeout_wait": 0}, "positive number of seconds"),
        ({"num_areas": 0}, "num_areas"),
        ({"float_order": "whc"}, "auto, hwc or chw"),
        ({"additional_args": "--level 2"}, "list of arguments"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(PlayerError, match=message):
        UnityPlayer(**{"base_port": free_port(), **options})


def test_an_exchange_may_be_larger_than_grpcs_default_limit():
    values = np.arange(500_000, dtype=np.float32)
    large = exchange(*[record(floats(values.tolist()))] * 3)
    assert len(large) > 4 << 20
    with listening() as player, Client(player.port, [hello(), READY, large]):
        assert (player.receive().steps[KEY].obs[0] == values).all()
        player.close()


def test_a_message_over_our_own_limit_is_named(monkeypatch):
    options = dict(server._OPTIONS) | {"grpc.max_receive_message_length": 1000}
    monkeypatch.setattr(server, "_OPTIONS", list(options.items()))
    with (
        listening() as player,
        Client(player.port, [hello(), READY, bytes(2000)]),
        pytest.raises(PlayerLostError, match="over the limit"),
    ):
        player.receive()


def test_a_reply_too_large_for_unity_is_refused():
    with closing(UnityPlayer(base_port=free_port())) as player, pytest.raises(WireError, match="Unity accepts"):
        player.send(Reply(reset=True, side_channel=bytes(4 << 20)))


@pytest.mark.parametrize(
    ("requests", "message"),
    [
        ([b"\xff\xff"], "damaged or cut off"),
        ([READY], "did not begin with ML-Agents' greeting"),
        ([hello(protocol="2.0.0")], "version '2.0.0' of ML-Agents' protocol"),
        ([hello(), READY, STEP[:-3]], "damaged or cut off"),
        ([hello(), READY, hello()], "second greeting"),
    ],
)
def test_a_malformed_conversation_gets_a_plain_message(requests, message):
    with listening() as player, Client(player.port, requests), pytest.raises(WireError, match=message):
        player.receive()


def test_an_editor_that_never_connects_times_out():
    with listening(timeout_wait=0.1) as player, pytest.raises(UnityTimeOutException, match=r"never connected.*Play"):
        player.receive()


@pytest.mark.parametrize(("attached", "name"), [(False, "The Unity Editor"), (True, "The player on port")])
def test_a_connected_editor_may_pause_for_longer_than_the_timeout(caplog, when_idle, attached, name):
    with listening(timeout_wait=0.1, attached=attached) as player, Client(player.port, START[:2]) as client:
        client.thread.join()
        for _ in range(2):
            when_idle += [lambda: None, lambda: client.send(STEP)]
            assert KEY in player.receive().steps
            player.send(Reply())
        client.send(CLOSE)
        player.close()
    (warning,) = [
        message for message in caplog.messages if "connected, but no agent has asked for a decision" in message
    ]
    assert warning.startswith(name)


def test_leaving_play_mode_is_answered_while_the_trainer_is_busy():
    with listening() as player, Client(player.port, [*START, CLOSE]) as client:
        player.receive()
        player.send(Reply())
        client.thread.join()
        assert client.replies[-1] == CLOSE
        for _ in range(2):
            with pytest.raises(PlayerLostError, match="left play mode"):
                player.receive()


def test_an_editor_that_crashes_between_calls_is_noticed():
    with listening() as player, editor(player.port, "--crash-after", "2"):
        ((key, steps),) = player.receive().steps.items()
        player.send(Reply({key: player.specs[key].action_spec.empty_action(len(steps))}))
        with pytest.raises(PlayerLostError, match="crashed"):
            player.receive()


def test_closing_does_not_wait_for_a_frozen_editor():
    with listening() as player, editor(player.port) as process:
        player.receive()
        psutil.Process(process.pid).suspend()
        player.close()
    assert ports.loopback_addresses(player.port)


def test_a_second_player_is_turned_away_and_the_first_goes_on():
    with listening() as player, Client(player.port, START) as first:
        player.receive()
        player.send(Reply())
        with Client(player.port, START[:2]) as second:
            second.thread.join()
        assert second.replies == [CLOSE, CLOSE]
        first.send(STEP)
        assert KEY in player.receive().steps
        player.close()


def test_a_second_player_that_gives_up_waiting_is_not_taken_for_the_first():
    with listening() as player, Client(player.port, START) as first:
        player.receive()
        with Client(player.port) as second, pytest.raises(grpc.RpcError, match="DEADLINE"):
            second.call(hello(), timeout=0.3)
        player.send(Reply())
        first.thread.join()
        first.send(STEP)
        assert KEY in player.receive().steps
        player.close()


def test_ctrl_c_ends_a_wait_and_the_player_is_still_told_to_close(when_idle, patient_closing):
    with listening() as player, Client(player.port, START) as client:
        player.receive()
        player.send(Reply())
        when_idle.append(threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start)
        with pytest.raises(KeyboardInterrupt):
            player.receive()
        client.send(STEP)
        player.close()
        wait_until(lambda: client.error or client.replies[-1] == CLOSE)
        assert client.error is None
    with pytest.raises(PlayerError, match="closed"):
        player.receive()


def test_closing_ends_a_wait_in_another_thread():
    with listening() as player:
        threading.Timer(0.1, player.close).start()
        with pytest.raises(PlayerError, match="has been closed"):
            player.receive()
