"""Made-up recordings, and ways to damage them."""

import numpy as np

from drillyard.demos import DemoWriter
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import Actions, Steps

SPECS = [
    BehaviorSpec((ObservationSpec((3,), name="vector"),), ActionSpec(2)),
    BehaviorSpec((ObservationSpec((4, 2)), ObservationSpec((0,))), ActionSpec(0, (3, 200))),
    BehaviorSpec((ObservationSpec((5, 4, 6), compressed=True), ObservationSpec((3, 4, 3))), ActionSpec(1, (2,))),
]


def random_recording(spec, n, rng):
    actions, ended = spec.action_spec, rng.random(n) < 0.25
    allowed = rng.random((n, actions.mask_size)) < 0.8
    allowed[:, np.cumsum(actions.discrete_branches, dtype=int) - 1] = True
    obs = [
        rng.integers(256, size=(n, *s.shape), dtype=np.uint8) if s.compressed else rng.random((n, *s.shape), np.float32)
        for s in spec.observation_specs
    ]
    nobody, rewards = np.zeros(n, np.int64), rng.standard_normal((2, n), np.float32)
    steps = Steps(nobody, tuple(obs), rewards[0], ended, ended & (rng.random(n) < 0.5), allowed, nobody, rewards[1])
    choices = (rng.random((n, actions.discrete_size)) * actions.discrete_branches).astype(np.int32)
    return steps, Actions(rng.standard_normal((n, actions.continuous_size), np.float32), choices)


def write(path, spec, steps, actions):
    with DemoWriter(path, "Agent", spec, overwrite=True) as writer:
        writer.write(steps, actions)
    return path


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([120, len(data)])) + 1)
        other = rng.randrange(len(data) + 1)
        patch = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\0", b"\xff\xff\xff\x7f", data[other : other + 40]])
        data[at : at + rng.choice([len(patch)] * 6 + [0, 1, len(data)])] = patch
    return bytes(data)
