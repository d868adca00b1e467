"""Times the path between a player and the trainer, in microseconds. Run it with nothing else running.

python benchmarks/wire.py codec                 decoding an exchange and encoding its reply
python benchmarks/wire.py step [--peer PYTHON]  whole steps of the race's player, beside a Python with mlagents_envs
"""

import argparse
import socket
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np

PLAYER = Path(__file__).resolve().parent / "race" / "player"
KEY = "Bench?team=0"


def microseconds(call):
    number = max(int(0.02 / timeit.timeit(call, number=1)), 1)
    return round(min(timeit.repeat(call, number=number, repeat=5)) / number * 1e6, 1)


def codec():
    from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
    from drillyard.steps import Exchange, Reply, Steps
    from drillyard.wire.messages import ExchangeDecoder, ExchangeEncoder, encode_reply
    from drillyard.wire.observations import ImageLayout

    rng = np.random.default_rng(0)

    def observe(n, sensor):
        if not sensor.compressed:
            return rng.random((n, *sensor.shape), np.float32)
        return rng.integers(0, 256, (n, 3, 12, 12), np.uint8).repeat(7, 2).repeat(7, 3)

    def message(encoder, n, spec):
        allowed = rng.random((n, spec.action_spec.mask_size)) < 0.95
        obs = tuple(observe(n, sensor) for sensor in spec.observation_specs)
        no, zeros = np.zeros(n, bool), np.zeros(n, np.float32)
        steps = Steps(np.arange(n), obs, rng.random(n, np.float32), no, no, allowed, np.zeros(n, int), zeros)
        return encoder.encode(Exchange({KEY: steps}), {KEY: spec})

    def row(name, n, sensors, actions, distinct=1):
        spec, encoder = BehaviorSpec(sensors, actions), ExchangeEncoder()
        decoder = ExchangeDecoder(ImageLayout.of_package("4.0.1"))
        decoder.decode(message(encoder, n, spec))
        messages = [message(encoder, n, spec) for _ in range(distinct)]
        decode = microseconds(lambda: all(decoder.decode(each) for each in messages)) / distinct
        reply = Reply({KEY: actions.random_action(n)})
        print(f"| {name} | {decode:.0f} | {microseconds(lambda: encode_reply(reply)):.0f} |")

    camera = (ObservationSpec((3, 84, 84), compressed=True),)
    print("| Exchange | Decode | Encode the reply |\n|---|--:|--:|")
    row("1 agent, 8 floats", 1, (ObservationSpec((8,)),), ActionSpec(2))
    row("12 agents, 8 floats", 12, (ObservationSpec((8,)),), ActionSpec(2))
    row("10 agents, 243 floats, 39 actions", 10, (ObservationSpec((243,)),), ActionSpec(39))
    row("500 agents, 42 + 4 floats, masks", 500, (ObservationSpec((42,)), ObservationSpec((4,))), ActionSpec(0, (3, 3)))
    row("9 agents, 84 x 84 PNGs never seen before", 9, camera, ActionSpec(0, (5,)), distinct=60)
    row("9 agents, 84 x 84 PNGs seen lately", 9, camera, ActionSpec(0, (5,)))


def step_time(library, scene):
    """The same script for both libraries: read the steps, set fixed actions, step."""
    if library == "drillyard":
        from drillyard.envs import ActionTuple, UnityEnvironment
    else:
        from mlagents_envs.base_env import ActionTuple
        from mlagents_envs.environment import UnityEnvironment
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = UnityEnvironment(str(PLAYER), base_port=port, additional_args=["--scene", scene])
    env.reset()
    ((name, spec),) = env.behavior_specs.items()
    sizes = spec.action_spec
    steps, start = 0, time.perf_counter()
    while time.perf_counter() < start + 1.5:
        n = len(env.get_steps(name)[0])
        continuous, discrete = np.zeros((n, sizes.continuous_size), "f"), np.zeros((n, sizes.discrete_size), "i")
        env.set_actions(name, ActionTuple(continuous, discrete))
        env.step()
        steps += 1
    elapsed = time.perf_counter() - start
    env.close()
    return elapsed / steps * 1e6


def step(options):
    pythons = {"drillyard": sys.executable, **({"mlagents_envs": options.peer} if options.peer else {})}
    for scene in options.scenes:
        times = {library: [] for library in pythons}
        for _ in range(options.repeats):
            for library, python in pythons.items():
                output = subprocess.check_output([python, __file__, "one", "--library", library, "--scenes", scene])
                times[library].append(float(output.split()[-1]))
        medians = {library: round(statistics.median(each)) for library, each in times.items()}
        print(scene, medians, f"{medians['mlagents_envs'] / medians['drillyard']:.2f}x" if options.peer else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["codec", "step", "one"])
    parser.add_argument("--peer", help="a Python that has mlagents_envs")
    parser.add_argument("--scenes", nargs="+", default=["balance", "crowd"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--library", default="drillyard", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.what == "codec":
        codec()
    elif options.what == "step":
        step(options)
    else:
        print(step_time(options.library, options.scenes[0]))
