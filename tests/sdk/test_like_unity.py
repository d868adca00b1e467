"""The awkward cases in the recordings of Unity's SDK, played again by `serve` over gRPC."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import pytest
from sdk_probes import KEY, Probe, adding, order

from drillyard.sdk import AgentGroup, DecisionRequester, ImageSensor, StackingSensor
from drillyard.sdk.player import serve
from drillyard.steps import Reply
from drillyard.wire import messages
from drillyard.wire.observations import ImageLayout
from drillyard.wire.schema import Message, parse

EXPECTED = json.loads((Path(__file__).parents[1] / "captures" / "expected.json").read_bytes())
KINDS = {"D": "decision", "T": "terminal"}
LIFECYCLE = next(capture["exchanges"] for name, capture in EXPECTED.items() if "lifecycle" in name)


def converse(scene, count, resets=(), calls=None):
    """Returns the first exchanges, each with its message. The actions are zeros."""
    calls, exchanges, decoder = [] if calls is None else calls, [], None

    def answer(data, context):
        nonlocal decoder
        calls.append(data)
        if len(calls) == 1:
            decoder = messages.ExchangeDecoder(ImageLayout.of_package(messages.decode_player_hello(data), "auto"))
            return messages.encode_trainer_hello(0, 1)
        if len(calls) > 2 and (exchange := decoder.decode(data)):
            exchanges.append((exchange.steps, parse(Message, data).output))
        reply = Reply(reset=len(calls) == 2 or len(exchanges) in resets)
        return messages.CLOSE if len(exchanges) == count else messages.encode_reply(reply)

    handler = {"Exchange": grpc.unary_unary_rpc_method_handler(answer)}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(messages.SERVICE, handler)])
    port = server.add_insecure_port("localhost:0")
    server.start()
    try:
        assert serve(scene, port)
    finally:
        server.stop(None)
    return exchanges


def named(name, **attributes):
    return Probe(behavior=replace(Probe.behavior, name=name), **attributes)


def at(academy, step, event):
    academy.before_step.append(lambda: academy.step_count == step and event())


def assert_as_recorded(steps, index, key):
    recorded = LIFECYCLE[index]["behaviors"][key]
    ids = {kind: iter(recorded.get(part, {}).get("agent_id", [])) for kind, part in KINDS.items()}
    assert order(steps[key]) == " ".join(f"{kind}{next(ids[kind])}" for kind in recorded["order"])


def test_behaviors_are_listed_from_the_start_and_announced_with_their_first_record():
    def build(academy):
        agents = adding(*(named(name, requester=None) for name in ["Turns"] * 3 + ["Silent", "Turns", "Turns"]))(
            academy
        )
        at(academy, 0, agents[3].disable)  # an ending for an id never seen, of a behavior that never decides
        at(academy, 1, agents[1].request_decision)
        at(academy, 5, lambda: (academy.add(named("Late Comer")), agents[0].request_decision()))

    for index, (steps, output) in zip([2, 3, 40], converse(build, 3), strict=True):
        assert {entry.key for entry in output.step.behaviors} == LIFECYCLE[index]["behaviors"].keys()
        assert [brain.name for brain in output.hello.brains] == LIFECYCLE[index]["announces"]
        assert steps.keys() == {key for key, records in LIFECYCLE[index]["behaviors"].items() if records}
        for key in steps:
            assert_as_recorded(steps, index, key)


@pytest.mark.parametrize(
    ("index", "ends_first", "deciding", "ended_meanwhile"),
    [(47, None, (0, 2), 0), (48, 2, (2, 4), None), (97, 0, (0, 2), 0)],
)
def test_one_id_can_end_and_decide_in_any_order(index, ends_first, deciding, ended_meanwhile):
    agents = [named("Turns", requester=None) for _ in range(5)]

    def observe_and_end_another(sensor):
        sensor.add(0)
        agents[ended_meanwhile].end_episode()

    def build(academy):
        adding(*agents)(academy)
        if ends_first is not None:
            at(academy, 0, agents[ends_first].end_episode)
        for number in deciding:
            at(academy, 0, agents[number].request_decision)
        if ended_meanwhile is not None:
            agents[2].collect_observations = observe_and_end_another
        at(academy, 1, agents[1].request_decision)

    (steps, _), _ = converse(build, 2)
    assert_as_recorded(steps, index, "Turns?team=0")
    assert [number for number in deciding if agents[number].received] == [n for n in deciding if n != ended_meanwhile]


def test_ids_survive_episodes_and_resets_but_not_disabling():
    def build(academy):
        _, second = adding(Probe(max_step=1), Probe())(academy)
        at(academy, 2, lambda: (second.disable(), second.enable()))

    orders = [order(steps[KEY]) for steps, _ in converse(build, 4, resets=[3])]
    assert orders == ["D0 D1", "I0 D0 D1", "I0 T1 D0 D2", "D0 D2"]


def test_members_of_a_group_can_decide_at_different_times():
    def build(academy):
        group = AgentGroup(academy)
        for offset in range(2):
            group.add(academy.add(Probe(requester=DecisionRequester(2, offset=offset))))

    assert [(order(steps[KEY]), *steps[KEY].group) for steps, _ in converse(build, 2)] == [("D0", 1), ("D1", 1)]


def test_an_agent_that_has_masked_nothing_is_allowed_everything():
    class Masking(Probe):
        behavior = replace(Probe.behavior, discrete_branches=[3, 2])

        def write_discrete_action_mask(self, mask):
            mask.set_action_enabled(0, 1, self.id == 0)

    [(steps, _)] = converse(adding(Masking(), Masking()), 1)
    masked = ["".join(map(str, row)) for row in 1 - steps[KEY].allowed]
    assert masked == LIFECYCLE[48]["behaviors"]["Turns?team=0"]["decision"]["masked"]


def test_a_stacked_image_of_five_channels_arrives_whole():
    picture = np.arange(2 * 3 * 5, dtype=np.uint8).reshape(2, 3, 5)
    sensor = StackingSensor(ImageSensor(lambda: picture, width=3, height=2, channels=5), 2)
    [(steps, _)] = converse(adding(Probe(sensors=[sensor])), 1)
    assert (steps[KEY].obs[0][0] == np.concatenate([picture * 0, picture], 2).transpose(2, 0, 1)).all()


def test_a_player_that_quits_first_says_so():
    calls = []
    with pytest.raises(SystemExit):
        converse(adding(Probe(on_action_received=lambda _: sys.exit())), 5, calls=calls)
    assert parse(Message, calls[-1]).header.status == LIFECYCLE[-1]["status"] == 400
