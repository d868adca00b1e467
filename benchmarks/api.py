"""The path between a player and Python, with no learning: the wire format, the low-level API and the adapters."""

from collections.abc import Iterator

import numpy as np

from benchmarks import adapters
from benchmarks.options import Options
from benchmarks.running import RACE_PLAYER, executable, free_port, in_each_library, microseconds, scratch, with_ratio
from benchmarks.samples import BALL, CAMERA, FORAGER, WALKER, random_steps
from benchmarks.table import Row, Table
from drillyard.specs import BehaviorSpec
from drillyard.steps import Exchange, Reply
from drillyard.wire.messages import ExchangeDecoder, ExchangeEncoder, encode_reply
from drillyard.wire.observations import ImageLayout

KEY = "Bench?team=0"
EXCHANGES = {  # the behavior, its agents, and how many different messages take turns
    "1 agent, 8 floats": (BALL, 1, 1),
    "12 agents, 8 floats": (BALL, 12, 1),
    "10 agents, 243 floats, 39 actions": (WALKER, 10, 1),
    "500 agents, 42 + 4 floats, masks": (FORAGER, 500, 1),
    "10,000 agents, 42 + 4 floats, masks": (FORAGER, 10_000, 1),
    "9 agents, 84 x 84 PNGs never seen before": (CAMERA, 9, 60),  # more than the decoder remembers
    "9 agents, 84 x 84 PNGs seen lately": (CAMERA, 9, 1),
}
SCENES = {"balance: 12 agents": "balance", "crowd: 512 agents": "crowd", "pixels: 9 cameras": "pixels"}


def tables(options: Options) -> Iterator[Table]:
    yield Table("The wire format alone, in µs", ["Exchange", "Decode", "Encode the reply"], wire(options))
    yield Table(
        "A step of the low-level API with blank actions, the race's player included, in µs",
        ["Scene", "drillyard", *options.if_peer("mlagents_envs", "Ratio")],
        low_level(options),
    )
    yield adapters.table(options)


def wire(options: Options) -> Iterator[Row]:
    for name in options.chosen(EXCHANGES):
        yield [name, *coding(*EXCHANGES[name])]


def coding(spec: BehaviorSpec, agents: int, distinct: int) -> tuple[float, float]:
    rng, encoder = np.random.default_rng(0), ExchangeEncoder()
    decoder = ExchangeDecoder(ImageLayout.of_package("4.0.1"))
    first, *messages = (
        encoder.encode(Exchange({KEY: random_steps(spec, agents, rng)}), {KEY: spec}) for _ in range(1 + distinct)
    )
    decoder.decode(first)  # It declares the behavior.
    reply = Reply({KEY: spec.action_spec.random_action(agents)})
    decoding = microseconds(lambda: all(map(decoder.decode, messages))) / distinct
    return decoding, microseconds(lambda: encode_reply(reply))


def low_level(options: Options) -> Iterator[Row]:
    """The median of runs in which the libraries take turns."""
    rounds, duration = options.size((3, 0.7), (1, 0.05))
    with scratch() as folder:
        build = executable(RACE_PLAYER, folder)
        for name, scene in options.cases(SCENES):
            times = [in_each_library(options.peer, "step", build, free_port(), scene, duration) for _ in range(rounds)]
            yield [name, *with_ratio(1e6 * np.median(times, axis=0))]
