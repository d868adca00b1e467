"""Times scenes in this process with random actions and no learning: python benchmarks/sdk.py"""

import statistics
import time

import numpy as np

from drillyard.examples import ball, basic
from drillyard.sdk import SceneEnvironment
from drillyard.steps import Actions, Reply

CASES = {
    "Basic, 100 objects": (basic.build, 100),
    "3DBall, 1,000 agents as arrays": (lambda academy: academy.add(ball.Platforms(1000)), 1),
}


def decisions_per_second(scene, areas, seconds=1.0):
    rng, environment = np.random.default_rng(0), SceneEnvironment(scene, num_areas=areas)
    environment.send(Reply(reset=True))
    exchange, decisions, start = environment.receive(), 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        [(key, steps)] = exchange.steps.items()
        count, spec = np.count_nonzero(~steps.ended), environment.specs[key].action_spec
        continuous = rng.uniform(-1, 1, (count, spec.continuous_size))
        discrete = rng.integers(spec.discrete_branches, size=(count, spec.discrete_size))
        environment.send(Reply({key: Actions(continuous, discrete)}))
        exchange, decisions = environment.receive(), decisions + count
    return decisions / (time.perf_counter() - start)


if __name__ == "__main__":
    for name, case in CASES.items():
        print(f"{name}: {statistics.median(decisions_per_second(*case) for _ in range(3)):,.0f} decisions/s")
