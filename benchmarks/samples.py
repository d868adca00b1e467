"""Made-up agents' reports, for timing the wire and the files."""

import numpy as np

from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import Steps

BALL = BehaviorSpec((ObservationSpec((8,)),), ActionSpec(2))
WALKER = BehaviorSpec((ObservationSpec((243,)),), ActionSpec(39))
FORAGER = BehaviorSpec((ObservationSpec((42,)), ObservationSpec((4,))), ActionSpec(0, (3, 3)))
CAMERA = BehaviorSpec((ObservationSpec((3, 84, 84), compressed=True),), ActionSpec(0, (5,)))


def random_steps(spec: BehaviorSpec, count: int, rng: np.random.Generator) -> Steps:
    """Decisions. Pictures are of squares, 7 pixels wide, and one choice in twenty is masked."""

    def observe(sensor: ObservationSpec) -> np.ndarray:
        if sensor.compressed:
            return rng.integers(0, 256, (count, 3, 12, 12), np.uint8).repeat(7, 2).repeat(7, 3)
        return rng.random((count, *sensor.shape), np.float32)

    return Steps(
        agent=np.arange(count),
        obs=tuple(map(observe, spec.observation_specs)),
        reward=rng.random(count, np.float32),
        ended=np.zeros(count, bool),
        interrupted=np.zeros(count, bool),
        allowed=rng.random((count, spec.action_spec.mask_size)) < 0.95,
        group=np.zeros(count, np.int64),
        group_reward=np.zeros(count, np.float32),
    )
