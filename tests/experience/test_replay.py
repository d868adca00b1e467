from itertools import pairwise

import numpy as np
import pytest
from worlds import SlowRecorder, as_steps, exchanges

from drillyard.experience.recorder import Recorder
from drillyard.experience.replay import Replay


def transitions(replay, rng):
    rows, obs = replay.sample(4000, rng).rows, replay.columns["obs_0"][:, 0]
    return set(zip(obs[rows].tolist(), obs[rows + 1].tolist(), strict=True))


@pytest.mark.parametrize("sequence_length", [1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_it_holds_the_newest_true_transitions_within_its_capacity(seed, sequence_length):
    recorder, slow, replay = Recorder(5), SlowRecorder(5), Replay(100, sequence_length, 5)
    rng, added = np.random.default_rng(seed), []
    for reports in exchanges(seed, 150):
        recorder.record(*as_steps(reports))
        slow.record(reports)
        recorder.link()
        if recorder.finished:
            chunk = recorder.take()
            replay.add({"obs_0": chunk["obs_0"]}, chunk.segments)
            added += chunk["obs_0"][chunk.steps, 0].tolist()
            assert min(len(added), 80 - sequence_length) <= replay.steps <= 100
    following = {a.tag: b.tag for segment in slow.segments for a, b in pairwise(segment)}
    expected = {(tag, following[tag]) for tag in added[-replay.steps :]}
    assert len(added) > 200
    assert transitions(replay, rng) == expected

    restored = Replay(100, sequence_length, 5)
    restored.load_state_dict(replay.state_dict())
    assert (restored.steps, transitions(restored, rng)) == (replay.steps, expected)
